from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class SavePassRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class SavePassResponse(_message.Message):
    __slots__ = ("pass_id",)
    PASS_ID_FIELD_NUMBER: _ClassVar[int]
    pass_id: str
    def __init__(self, pass_id: _Optional[str] = ...) -> None: ...

class RestorePassRequest(_message.Message):
    __slots__ = ("session_id", "pass_id", "request_id")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    PASS_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    pass_id: str
    request_id: int
    def __init__(self, session_id: _Optional[str] = ..., pass_id: _Optional[str] = ..., request_id: _Optional[int] = ...) -> None: ...

class RestorePassResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetInputsRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class GetInputsResponse(_message.Message):
    __slots__ = ("input", "data")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    input: int
    data: bytes
    def __init__(self, input: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...
