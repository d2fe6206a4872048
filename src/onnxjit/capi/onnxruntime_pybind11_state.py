"""Every name of onnxruntime's that onnxjit has. Clients import the exceptions from here."""

from onnxjit.api.devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    get_all_providers,
    get_available_providers,
    get_device,
)
from onnxjit.api.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_global_thread_pool_sizes,
)
from onnxjit.api.io_binding import IOBinding
from onnxjit.api.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from onnxjit.api.seeds import set_seed
from onnxjit.api.session import InferenceSession
from onnxjit.api.values import OrtValue, copy_tensors
from onnxjit.core.errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from onnxjit.core.logs import (
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from onnxjit.core.ports import Metadata as ModelMetadata
from onnxjit.core.ports import NodeArg

SessionIOBinding = IOBinding
get_default_session_options = SessionOptions
