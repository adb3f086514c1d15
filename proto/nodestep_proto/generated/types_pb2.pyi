from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_INT8: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_INT16: _ClassVar[DataType]
    DATA_TYPE_INT32: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_BOOL: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
    DATA_TYPE_UINT16: _ClassVar[DataType]
    DATA_TYPE_UINT32: _ClassVar[DataType]
    DATA_TYPE_UINT64: _ClassVar[DataType]

class TensorKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TENSOR_KIND_UNSPECIFIED: _ClassVar[TensorKind]
    TENSOR_KIND_INPUT: _ClassVar[TensorKind]
    TENSOR_KIND_WEIGHT: _ClassVar[TensorKind]
    TENSOR_KIND_ACTIVATION: _ClassVar[TensorKind]
    TENSOR_KIND_STATE: _ClassVar[TensorKind]

class Alignment(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ALIGNMENT_UNSPECIFIED: _ClassVar[Alignment]
    ALIGNMENT_LEAST: _ClassVar[Alignment]
    ALIGNMENT_AMPLE: _ClassVar[Alignment]

class EngineRole(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENGINE_ROLE_UNSPECIFIED: _ClassVar[EngineRole]
    ENGINE_ROLE_TRUSTED_OUTPUTS: _ClassVar[EngineRole]
    ENGINE_ROLE_TRUSTED_NODES: _ClassVar[EngineRole]

class CounterKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    COUNTER_KIND_UNSPECIFIED: _ClassVar[CounterKind]
    COUNTER_KIND_TIME: _ClassVar[CounterKind]
    COUNTER_KIND_CYCLES: _ClassVar[CounterKind]
    COUNTER_KIND_INSTRUCTIONS: _ClassVar[CounterKind]
    COUNTER_KIND_EVENTS: _ClassVar[CounterKind]

class EventKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVENT_KIND_UNSPECIFIED: _ClassVar[EventKind]
    EVENT_KIND_NOTICE: _ClassVar[EventKind]
    EVENT_KIND_LOG: _ClassVar[EventKind]
    EVENT_KIND_PROGRESS: _ClassVar[EventKind]

class ErrorKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR_KIND_UNSPECIFIED: _ClassVar[ErrorKind]
    ERROR_KIND_USAGE: _ClassVar[ErrorKind]
    ERROR_KIND_STALE_TENSOR: _ClassVar[ErrorKind]
    ERROR_KIND_MODEL: _ClassVar[ErrorKind]
    ERROR_KIND_TARGET: _ClassVar[ErrorKind]
    ERROR_KIND_LINK: _ClassVar[ErrorKind]
    ERROR_KIND_LIMIT: _ClassVar[ErrorKind]
    ERROR_KIND_ACCESS: _ClassVar[ErrorKind]
    ERROR_KIND_EXPIRED: _ClassVar[ErrorKind]
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_INT8: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_INT16: DataType
DATA_TYPE_INT32: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_BOOL: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_FLOAT64: DataType
DATA_TYPE_UINT16: DataType
DATA_TYPE_UINT32: DataType
DATA_TYPE_UINT64: DataType
TENSOR_KIND_UNSPECIFIED: TensorKind
TENSOR_KIND_INPUT: TensorKind
TENSOR_KIND_WEIGHT: TensorKind
TENSOR_KIND_ACTIVATION: TensorKind
TENSOR_KIND_STATE: TensorKind
ALIGNMENT_UNSPECIFIED: Alignment
ALIGNMENT_LEAST: Alignment
ALIGNMENT_AMPLE: Alignment
ENGINE_ROLE_UNSPECIFIED: EngineRole
ENGINE_ROLE_TRUSTED_OUTPUTS: EngineRole
ENGINE_ROLE_TRUSTED_NODES: EngineRole
COUNTER_KIND_UNSPECIFIED: CounterKind
COUNTER_KIND_TIME: CounterKind
COUNTER_KIND_CYCLES: CounterKind
COUNTER_KIND_INSTRUCTIONS: CounterKind
COUNTER_KIND_EVENTS: CounterKind
EVENT_KIND_UNSPECIFIED: EventKind
EVENT_KIND_NOTICE: EventKind
EVENT_KIND_LOG: EventKind
EVENT_KIND_PROGRESS: EventKind
ERROR_KIND_UNSPECIFIED: ErrorKind
ERROR_KIND_USAGE: ErrorKind
ERROR_KIND_STALE_TENSOR: ErrorKind
ERROR_KIND_MODEL: ErrorKind
ERROR_KIND_TARGET: ErrorKind
ERROR_KIND_LINK: ErrorKind
ERROR_KIND_LIMIT: ErrorKind
ERROR_KIND_ACCESS: ErrorKind
ERROR_KIND_EXPIRED: ErrorKind

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data", "handle")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    dtype: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    handle: str
    def __init__(self, dtype: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., handle: _Optional[str] = ...) -> None: ...

class TensorChunk(_message.Message):
    __slots__ = ("node", "output", "name", "dtype", "shape", "offset_bytes", "data")
    NODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_BYTES_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    node: int
    output: int
    name: str
    dtype: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    offset_bytes: int
    data: bytes
    def __init__(self, node: _Optional[int] = ..., output: _Optional[int] = ..., name: _Optional[str] = ..., dtype: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., offset_bytes: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Selector(_message.Message):
    __slots__ = ("index", "name")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    index: int
    name: str
    def __init__(self, index: _Optional[int] = ..., name: _Optional[str] = ...) -> None: ...

class Quantization(_message.Message):
    __slots__ = ("scales", "zero_points", "axis")
    SCALES_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    scales: _containers.RepeatedScalarFieldContainer[float]
    zero_points: _containers.RepeatedScalarFieldContainer[int]
    axis: int
    def __init__(self, scales: _Optional[_Iterable[float]] = ..., zero_points: _Optional[_Iterable[int]] = ..., axis: _Optional[int] = ...) -> None: ...

class TensorInfo(_message.Message):
    __slots__ = ("name", "dtype", "shape", "quantization", "kind", "arena_offset_bytes", "first_node", "last_node", "shape_unknown")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    ARENA_OFFSET_BYTES_FIELD_NUMBER: _ClassVar[int]
    FIRST_NODE_FIELD_NUMBER: _ClassVar[int]
    LAST_NODE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    name: str
    dtype: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    quantization: Quantization
    kind: TensorKind
    arena_offset_bytes: int
    first_node: int
    last_node: int
    shape_unknown: bool
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., kind: _Optional[_Union[TensorKind, str]] = ..., arena_offset_bytes: _Optional[int] = ..., first_node: _Optional[int] = ..., last_node: _Optional[int] = ..., shape_unknown: bool = ...) -> None: ...

class Traits(_message.Message):
    __slots__ = ("family", "moves_values", "sums_values", "weighs_values", "recurrent", "quantizes", "fusable", "multiply_accumulates", "bytes_moved", "memory_passes")
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    MOVES_VALUES_FIELD_NUMBER: _ClassVar[int]
    SUMS_VALUES_FIELD_NUMBER: _ClassVar[int]
    WEIGHS_VALUES_FIELD_NUMBER: _ClassVar[int]
    RECURRENT_FIELD_NUMBER: _ClassVar[int]
    QUANTIZES_FIELD_NUMBER: _ClassVar[int]
    FUSABLE_FIELD_NUMBER: _ClassVar[int]
    MULTIPLY_ACCUMULATES_FIELD_NUMBER: _ClassVar[int]
    BYTES_MOVED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_PASSES_FIELD_NUMBER: _ClassVar[int]
    family: str
    moves_values: bool
    sums_values: bool
    weighs_values: bool
    recurrent: bool
    quantizes: bool
    fusable: bool
    multiply_accumulates: int
    bytes_moved: int
    memory_passes: int
    def __init__(self, family: _Optional[str] = ..., moves_values: bool = ..., sums_values: bool = ..., weighs_values: bool = ..., recurrent: bool = ..., quantizes: bool = ..., fusable: bool = ..., multiply_accumulates: _Optional[int] = ..., bytes_moved: _Optional[int] = ..., memory_passes: _Optional[int] = ...) -> None: ...

class NodeInfo(_message.Message):
    __slots__ = ("name", "op", "kernel", "inputs", "outputs", "scratch_offset_bytes", "scratch_bytes", "traits", "problem", "attributes")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_OFFSET_BYTES_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    TRAITS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    op: str
    kernel: str
    inputs: _containers.RepeatedScalarFieldContainer[int]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    scratch_offset_bytes: int
    scratch_bytes: int
    traits: Traits
    problem: str
    attributes: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., op: _Optional[str] = ..., kernel: _Optional[str] = ..., inputs: _Optional[_Iterable[int]] = ..., outputs: _Optional[_Iterable[int]] = ..., scratch_offset_bytes: _Optional[int] = ..., scratch_bytes: _Optional[int] = ..., traits: _Optional[_Union[Traits, _Mapping]] = ..., problem: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("name", "format", "digest", "nodes", "tensors", "inputs", "outputs", "arena_bytes", "image_bytes", "notes", "engine")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    ARENA_BYTES_FIELD_NUMBER: _ClassVar[int]
    IMAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    name: str
    format: str
    digest: str
    nodes: _containers.RepeatedCompositeFieldContainer[NodeInfo]
    tensors: _containers.RepeatedCompositeFieldContainer[TensorInfo]
    inputs: _containers.RepeatedScalarFieldContainer[int]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    arena_bytes: int
    image_bytes: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    engine: str
    def __init__(self, name: _Optional[str] = ..., format: _Optional[str] = ..., digest: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[NodeInfo, _Mapping]]] = ..., tensors: _Optional[_Iterable[_Union[TensorInfo, _Mapping]]] = ..., inputs: _Optional[_Iterable[int]] = ..., outputs: _Optional[_Iterable[int]] = ..., arena_bytes: _Optional[int] = ..., image_bytes: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., engine: _Optional[str] = ...) -> None: ...

class ModelOptions(_message.Message):
    __slots__ = ("kernel_set", "kernel_files", "cflags", "ldflags", "threads", "shapes", "signature", "workspace_bytes", "wait_seconds", "node_timeout_seconds", "client_name", "partial", "engine", "engine_role", "engine_options", "alignment")
    class ShapesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Shape
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Shape, _Mapping]] = ...) -> None: ...
    class EngineOptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    KERNEL_SET_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FILES_FIELD_NUMBER: _ClassVar[int]
    CFLAGS_FIELD_NUMBER: _ClassVar[int]
    LDFLAGS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_BYTES_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NODE_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_NAME_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_ROLE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    kernel_set: str
    kernel_files: _containers.RepeatedCompositeFieldContainer[NamedFile]
    cflags: _containers.RepeatedScalarFieldContainer[str]
    ldflags: _containers.RepeatedScalarFieldContainer[str]
    threads: int
    shapes: _containers.MessageMap[str, Shape]
    signature: str
    workspace_bytes: int
    wait_seconds: float
    node_timeout_seconds: float
    client_name: str
    partial: bool
    engine: str
    engine_role: EngineRole
    engine_options: _containers.ScalarMap[str, str]
    alignment: Alignment
    def __init__(self, kernel_set: _Optional[str] = ..., kernel_files: _Optional[_Iterable[_Union[NamedFile, _Mapping]]] = ..., cflags: _Optional[_Iterable[str]] = ..., ldflags: _Optional[_Iterable[str]] = ..., threads: _Optional[int] = ..., shapes: _Optional[_Mapping[str, Shape]] = ..., signature: _Optional[str] = ..., workspace_bytes: _Optional[int] = ..., wait_seconds: _Optional[float] = ..., node_timeout_seconds: _Optional[float] = ..., client_name: _Optional[str] = ..., partial: bool = ..., engine: _Optional[str] = ..., engine_role: _Optional[_Union[EngineRole, str]] = ..., engine_options: _Optional[_Mapping[str, str]] = ..., alignment: _Optional[_Union[Alignment, str]] = ...) -> None: ...

class NamedFile(_message.Message):
    __slots__ = ("name", "data")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    name: str
    data: bytes
    def __init__(self, name: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class Shape(_message.Message):
    __slots__ = ("sizes",)
    SIZES_FIELD_NUMBER: _ClassVar[int]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class Counter(_message.Message):
    __slots__ = ("name", "kind", "frequency_hz", "bits")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_HZ_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: CounterKind
    frequency_hz: int
    bits: int
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[CounterKind, str]] = ..., frequency_hz: _Optional[int] = ..., bits: _Optional[int] = ...) -> None: ...

class TargetInfo(_message.Message):
    __slots__ = ("name", "facts", "counters", "kernels", "capabilities", "memory_bytes")
    class FactsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    facts: _containers.ScalarMap[str, str]
    counters: _containers.RepeatedCompositeFieldContainer[Counter]
    kernels: _containers.RepeatedScalarFieldContainer[str]
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    memory_bytes: int
    def __init__(self, name: _Optional[str] = ..., facts: _Optional[_Mapping[str, str]] = ..., counters: _Optional[_Iterable[_Union[Counter, _Mapping]]] = ..., kernels: _Optional[_Iterable[str]] = ..., capabilities: _Optional[_Iterable[str]] = ..., memory_bytes: _Optional[int] = ...) -> None: ...

class TimingOptions(_message.Message):
    __slots__ = ("number", "repeat", "min_repeat_ms", "cooldown_interval_ms", "repeats_to_cooldown")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    MIN_REPEAT_MS_FIELD_NUMBER: _ClassVar[int]
    COOLDOWN_INTERVAL_MS_FIELD_NUMBER: _ClassVar[int]
    REPEATS_TO_COOLDOWN_FIELD_NUMBER: _ClassVar[int]
    number: int
    repeat: int
    min_repeat_ms: int
    cooldown_interval_ms: int
    repeats_to_cooldown: int
    def __init__(self, number: _Optional[int] = ..., repeat: _Optional[int] = ..., min_repeat_ms: _Optional[int] = ..., cooldown_interval_ms: _Optional[int] = ..., repeats_to_cooldown: _Optional[int] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("results_seconds", "number", "clock", "ticks")
    RESULTS_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    TICKS_FIELD_NUMBER: _ClassVar[int]
    results_seconds: _containers.RepeatedScalarFieldContainer[float]
    number: int
    clock: Counter
    ticks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, results_seconds: _Optional[_Iterable[float]] = ..., number: _Optional[int] = ..., clock: _Optional[_Union[Counter, _Mapping]] = ..., ticks: _Optional[_Iterable[int]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("kind", "text", "done", "total")
    KIND_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    kind: EventKind
    text: str
    done: int
    total: int
    def __init__(self, kind: _Optional[_Union[EventKind, str]] = ..., text: _Optional[str] = ..., done: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class ErrorDetail(_message.Message):
    __slots__ = ("kind", "node", "reason")
    KIND_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    kind: ErrorKind
    node: int
    reason: str
    def __init__(self, kind: _Optional[_Union[ErrorKind, str]] = ..., node: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...
