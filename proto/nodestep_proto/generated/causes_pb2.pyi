from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NodeExecution(_message.Message):
    __slots__ = ("inputs", "found")
    class InputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: _types_pb2.Tensor
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    FOUND_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.MessageMap[int, _types_pb2.Tensor]
    found: _types_pb2.Tensor
    def __init__(self, inputs: _Optional[_Mapping[int, _types_pb2.Tensor]] = ..., found: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class ExplainNodeRequest(_message.Message):
    __slots__ = ("session_id", "node", "executions")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    EXECUTIONS_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    node: int
    executions: _containers.RepeatedCompositeFieldContainer[NodeExecution]
    def __init__(self, session_id: _Optional[str] = ..., node: _Optional[int] = ..., executions: _Optional[_Iterable[_Union[NodeExecution, _Mapping]]] = ...) -> None: ...

class Mistake(_message.Message):
    __slots__ = ("kind", "description", "next_step")
    KIND_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    NEXT_STEP_FIELD_NUMBER: _ClassVar[int]
    kind: str
    description: str
    next_step: str
    def __init__(self, kind: _Optional[str] = ..., description: _Optional[str] = ..., next_step: _Optional[str] = ...) -> None: ...

class ExplainNodeResponse(_message.Message):
    __slots__ = ("mistakes",)
    MISTAKES_FIELD_NUMBER: _ClassVar[int]
    mistakes: _containers.RepeatedCompositeFieldContainer[Mistake]
    def __init__(self, mistakes: _Optional[_Iterable[_Union[Mistake, _Mapping]]] = ...) -> None: ...

class ListWeightSignsRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class ListWeightSignsResponse(_message.Message):
    __slots__ = ("tensor", "shape", "is_positive")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    IS_POSITIVE_FIELD_NUMBER: _ClassVar[int]
    tensor: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    is_positive: bytes
    def __init__(self, tensor: _Optional[int] = ..., shape: _Optional[_Iterable[int]] = ..., is_positive: _Optional[bytes] = ...) -> None: ...
