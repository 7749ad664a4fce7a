import dataclasses
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import pytest

from ShuffleMixerCore.worker import messages

REQUESTS = messages.Request.__subclasses__()
EVENTS = (messages.ProgressEvent, messages.WarningEvent, messages.ErrorEvent, messages.CancelledEvent)


def example(kind):
    """A value of an annotated type, with every optional part filled."""
    origin, options = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{field.name: example(hints[field.name]) for field in dataclasses.fields(kind)})
    if origin is tuple:
        return tuple(example(option) for option in options if option is not ...)
    if origin is dict:
        return {"key": example(options[1])}
    if origin is UnionType:
        return example(options[0])
    return (
        options[0]
        if origin is Literal
        else {str: 'ü"\n\udce9', int: 3, float: 0.1, bool: True, Any: 2.5}[kind]
    )


@pytest.mark.parametrize("request_class", REQUESTS)
def test_every_request_and_each_of_its_events_arrive_as_they_were_sent(request_class):
    request = example(request_class)
    line = messages.encode(7, request)
    assert (line.isascii(), "\n" in line) == (True, False)
    assert messages.decode_request(line) == (7, request)
    for event in map(example, (*EVENTS, request.result_class)):
        assert messages.decode_event(messages.encode(7, event), {7: request}) == (7, event)


@pytest.mark.parametrize(
    ("line", "request_id", "cause"),
    [
        (b"banner \xff", None, "a JSON object"),
        (b"[1]", None, "a JSON object"),
        (b'{"type": "cancelled", "id": [7]}', None, "a JSON object"),
        (b'{"type": "cancelled", "id": 8}', None, "no request has the id 8"),
        (b'{"type": "news", "id": 7}', 7, "no message of type 'news'"),
        (b'{"type": "warning", "id": 7}', 7, "'message' is missing"),
        (b'{"type": "result", "id": 7, "folder": "of another request"}', 7, "'folder' is not a known entry"),
    ],
)
def test_a_bad_line_is_refused_and_blamed_on_a_request_only_if_it_names_one(line, request_id, cause):
    with pytest.raises(messages.ProtocolError, match=cause) as refusal:
        messages.decode_event(line, {7: messages.DeviceRequest()})
    assert refusal.value.request_id == request_id
