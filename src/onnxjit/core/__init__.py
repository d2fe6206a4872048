"""What every layer shares: element types, symbolic sizes and errors."""
