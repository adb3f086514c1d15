from nodestep_proto.generated import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetModelStateRequest(_message.Message):
    __slots__ = ("session_id", "at_start", "first")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    AT_START_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    at_start: bool
    first: bool
    def __init__(self, session_id: _Optional[str] = ..., at_start: bool = ..., first: bool = ...) -> None: ...

class GetModelStateResponse(_message.Message):
    __slots__ = ("tensor", "data")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    tensor: int
    data: bytes
    def __init__(self, tensor: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class StateValue(_message.Message):
    __slots__ = ("tensor", "value")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    tensor: int
    value: _types_pb2.Tensor
    def __init__(self, tensor: _Optional[int] = ..., value: _Optional[_Union[_types_pb2.Tensor, _Mapping]] = ...) -> None: ...

class SetModelStateRequest(_message.Message):
    __slots__ = ("session_id", "values")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    values: _containers.RepeatedCompositeFieldContainer[StateValue]
    def __init__(self, session_id: _Optional[str] = ..., values: _Optional[_Iterable[_Union[StateValue, _Mapping]]] = ...) -> None: ...

class SetModelStateResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListReplacedRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class ListReplacedResponse(_message.Message):
    __slots__ = ("tensors",)
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, tensors: _Optional[_Iterable[int]] = ...) -> None: ...
