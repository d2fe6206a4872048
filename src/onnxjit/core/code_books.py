"""The values that the 4-bit codes of bitsandbytes stand for."""

import numpy as np

FP4_MAGNITUDES = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
NF4 = np.array(
    [
        *(-1.0, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0),
        *(0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1.0),
    ]
)
CODE_BOOKS = np.array([[*FP4_MAGNITUDES, *-FP4_MAGNITUDES], NF4], np.float32)
"""By the number of the format."""
