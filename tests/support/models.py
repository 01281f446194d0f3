"""Builds parts of DxDispatch model files, and parses what the commands print about them."""

import re


def floats(values, data_type="FLOAT32", **keys):
    return {"initialValuesDataType": data_type, "initialValues": values, **keys}


def resource_model(resource, type="print", **keys):
    return {"resources": {"r": resource}, "dispatchables": {}, "commands": [{"type": type, "resource": "r", **keys}]}


def printed(result):
    assert result.exit_code == 0, result.output
    return re.findall(r"^Resource '.*': (.*)$", result.stdout, re.MULTILINE)


def error_locations(result):
    assert result.exit_code == 1, result.output
    return re.findall(r"^model\.json:? ?(.*?): error:", result.output, re.MULTILINE)
