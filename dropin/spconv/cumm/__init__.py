"""The part of cumm that programs import beside spconv: `tensorview`."""

try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("cumm", "cumm")
