from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Input(_message.Message):
    __slots__ = ("input", "tensor")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    input: _types_pb2.Selector
    tensor: _types_pb2.Tensor
    def __init__(self, input: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., tensor: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ("client_version", "api_revision")
    CLIENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    API_REVISION_FIELD_NUMBER: _ClassVar[int]
    client_version: str
    api_revision: int
    def __init__(self, client_version: _Optional[str] = ..., api_revision: _Optional[int] = ...) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("server_version", "api_revision", "methods", "model_formats", "max_chunk_bytes", "has_model")
    SERVER_VERSION_FIELD_NUMBER: _ClassVar[int]
    API_REVISION_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FORMATS_FIELD_NUMBER: _ClassVar[int]
    MAX_CHUNK_BYTES_FIELD_NUMBER: _ClassVar[int]
    HAS_MODEL_FIELD_NUMBER: _ClassVar[int]
    server_version: str
    api_revision: int
    methods: _containers.RepeatedScalarFieldContainer[str]
    model_formats: _containers.RepeatedScalarFieldContainer[str]
    max_chunk_bytes: int
    has_model: bool
    def __init__(self, server_version: _Optional[str] = ..., api_revision: _Optional[int] = ..., methods: _Optional[_Iterable[str]] = ..., model_formats: _Optional[_Iterable[str]] = ..., max_chunk_bytes: _Optional[int] = ..., has_model: bool = ...) -> None: ...

class DescribeTargetRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DescribeTargetResponse(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: _types_pb2.TargetInfo
    def __init__(self, target: _Optional[_Union[_types_pb2.TargetInfo, _Mapping]] = ...) -> None: ...

class CheckLimitsRequest(_message.Message):
    __slots__ = ("model_bytes", "options")
    MODEL_BYTES_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    model_bytes: int
    options: _types_pb2.ModelOptions
    def __init__(self, model_bytes: _Optional[int] = ..., options: _Optional[_Union[_types_pb2.ModelOptions, _Mapping]] = ...) -> None: ...

class CheckLimitsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class UploadModelRequest(_message.Message):
    __slots__ = ("file_name", "data")
    FILE_NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    file_name: str
    data: bytes
    def __init__(self, file_name: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class UploadModelResponse(_message.Message):
    __slots__ = ("model_id",)
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    def __init__(self, model_id: _Optional[str] = ...) -> None: ...

class DescribeModelRequest(_message.Message):
    __slots__ = ("model_id", "options")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    options: _types_pb2.ModelOptions
    def __init__(self, model_id: _Optional[str] = ..., options: _Optional[_Union[_types_pb2.ModelOptions, _Mapping]] = ...) -> None: ...

class DescribeModelResponse(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2.ModelInfo
    def __init__(self, model: _Optional[_Union[_types_pb2.ModelInfo, _Mapping]] = ...) -> None: ...

class OpenSessionRequest(_message.Message):
    __slots__ = ("model_id", "options", "on_server_cpu")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    ON_SERVER_CPU_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    options: _types_pb2.ModelOptions
    on_server_cpu: bool
    def __init__(self, model_id: _Optional[str] = ..., options: _Optional[_Union[_types_pb2.ModelOptions, _Mapping]] = ..., on_server_cpu: bool = ...) -> None: ...

class OpenSessionResponse(_message.Message):
    __slots__ = ("event", "session_id", "model", "target")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    event: _types_pb2.Event
    session_id: str
    model: _types_pb2.ModelInfo
    target: _types_pb2.TargetInfo
    def __init__(self, event: _Optional[_Union[_types_pb2.Event, _Mapping]] = ..., session_id: _Optional[str] = ..., model: _Optional[_Union[_types_pb2.ModelInfo, _Mapping]] = ..., target: _Optional[_Union[_types_pb2.TargetInfo, _Mapping]] = ...) -> None: ...

class CloseSessionRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class CloseSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WatchEventsRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class WatchEventsResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _types_pb2.Event
    def __init__(self, event: _Optional[_Union[_types_pb2.Event, _Mapping]] = ...) -> None: ...

class GetSessionStateRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class GetSessionStateResponse(_message.Message):
    __slots__ = ("cursor", "nodes_executed")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    NODES_EXECUTED_FIELD_NUMBER: _ClassVar[int]
    cursor: int
    nodes_executed: int
    def __init__(self, cursor: _Optional[int] = ..., nodes_executed: _Optional[int] = ...) -> None: ...

class WriteTensorRequest(_message.Message):
    __slots__ = ("session_id", "data")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    data: bytes
    def __init__(self, session_id: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class WriteTensorResponse(_message.Message):
    __slots__ = ("handle",)
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    handle: str
    def __init__(self, handle: _Optional[str] = ...) -> None: ...

class ReadTensorRequest(_message.Message):
    __slots__ = ("session_id", "handle")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    handle: str
    def __init__(self, session_id: _Optional[str] = ..., handle: _Optional[str] = ...) -> None: ...

class ReadTensorResponse(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class SetInputsRequest(_message.Message):
    __slots__ = ("session_id", "inputs", "request_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    request_id: int
    def __init__(self, session_id: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., request_id: _Optional[int] = ...) -> None: ...

class SetInputsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ResetStateRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class ResetStateResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ExecuteNodeRequest(_message.Message):
    __slots__ = ("session_id", "node")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: _types_pb2.Selector
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ...) -> None: ...

class ExecuteNodeResponse(_message.Message):
    __slots__ = ("cursor",)
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    cursor: int
    def __init__(self, cursor: _Optional[int] = ...) -> None: ...

class GetNodeOutputRequest(_message.Message):
    __slots__ = ("session_id", "node", "output")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: _types_pb2.Selector
    output: int
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., output: _Optional[int] = ...) -> None: ...

class GetNodeOutputResponse(_message.Message):
    __slots__ = ("tensor",)
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _types_pb2.Tensor
    def __init__(self, tensor: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class DebugGetOutputRequest(_message.Message):
    __slots__ = ("session_id", "node", "output")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: _types_pb2.Selector
    output: int
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., output: _Optional[int] = ...) -> None: ...

class DebugGetOutputResponse(_message.Message):
    __slots__ = ("tensor",)
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _types_pb2.Tensor
    def __init__(self, tensor: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class SetNodeOutputRequest(_message.Message):
    __slots__ = ("session_id", "node", "output", "tensor")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: _types_pb2.Selector
    output: int
    tensor: _types_pb2.Tensor
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., output: _Optional[int] = ..., tensor: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class SetNodeOutputResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetOutputRequest(_message.Message):
    __slots__ = ("session_id", "output")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    output: _types_pb2.Selector
    def __init__(self, session_id: _Optional[str] = ..., output: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ...) -> None: ...

class GetOutputResponse(_message.Message):
    __slots__ = ("tensor",)
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _types_pb2.Tensor
    def __init__(self, tensor: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("session_id", "inputs", "request_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    request_id: int
    def __init__(self, session_id: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., request_id: _Optional[int] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("outputs",)
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[_types_pb2.Tensor]
    def __init__(self, outputs: _Optional[_Iterable[_Union[_types_pb2.Tensor, _Mapping]]] = ...) -> None: ...

class TraceRequest(_message.Message):
    __slots__ = ("session_id", "inputs", "nodes", "request_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    nodes: _containers.RepeatedCompositeFieldContainer[_types_pb2.Selector]
    request_id: int
    def __init__(self, session_id: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., nodes: _Optional[_Iterable[_Union[_types_pb2.Selector, _Mapping]]] = ..., request_id: _Optional[int] = ...) -> None: ...

class TraceResponse(_message.Message):
    __slots__ = ("chunks", "finished_nodes")
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_NODES_FIELD_NUMBER: _ClassVar[int]
    chunks: _containers.RepeatedCompositeFieldContainer[_types_pb2.TensorChunk]
    finished_nodes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, chunks: _Optional[_Iterable[_Union[_types_pb2.TensorChunk, _Mapping]]] = ..., finished_nodes: _Optional[_Iterable[int]] = ...) -> None: ...

class RunIndividualNodeRequest(_message.Message):
    __slots__ = ("session_id", "node", "options", "request_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: _types_pb2.Selector
    options: _types_pb2.TimingOptions
    request_id: int
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[_Union[_types_pb2.Selector, _Mapping]] = ..., options: _Optional[_Union[_types_pb2.TimingOptions, _Mapping]] = ..., request_id: _Optional[int] = ...) -> None: ...

class RunIndividualNodeResponse(_message.Message):
    __slots__ = ("timing",)
    TIMING_FIELD_NUMBER: _ClassVar[int]
    timing: _types_pb2.Timing
    def __init__(self, timing: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ...) -> None: ...

class RunIndividualRequest(_message.Message):
    __slots__ = ("session_id", "options")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    options: _types_pb2.TimingOptions
    def __init__(self, session_id: _Optional[str] = ..., options: _Optional[_Union[_types_pb2.TimingOptions, _Mapping]] = ...) -> None: ...

class RunIndividualResponse(_message.Message):
    __slots__ = ("first_node", "timings")
    FIRST_NODE_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    first_node: int
    timings: _containers.RepeatedCompositeFieldContainer[_types_pb2.Timing]
    def __init__(self, first_node: _Optional[int] = ..., timings: _Optional[_Iterable[_Union[_types_pb2.Timing, _Mapping]]] = ...) -> None: ...

class BenchmarkRequest(_message.Message):
    __slots__ = ("session_id", "options", "request_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    options: _types_pb2.TimingOptions
    request_id: int
    def __init__(self, session_id: _Optional[str] = ..., options: _Optional[_Union[_types_pb2.TimingOptions, _Mapping]] = ..., request_id: _Optional[int] = ...) -> None: ...

class BenchmarkResponse(_message.Message):
    __slots__ = ("timing",)
    TIMING_FIELD_NUMBER: _ClassVar[int]
    timing: _types_pb2.Timing
    def __init__(self, timing: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ...) -> None: ...

class GetGraphParamsRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class GetGraphParamsResponse(_message.Message):
    __slots__ = ("chunks",)
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    chunks: _containers.RepeatedCompositeFieldContainer[_types_pb2.TensorChunk]
    def __init__(self, chunks: _Optional[_Iterable[_Union[_types_pb2.TensorChunk, _Mapping]]] = ...) -> None: ...
