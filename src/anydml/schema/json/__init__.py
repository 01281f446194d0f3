"""Descriptions as JSON, in the spelling of DxDispatch's model files.

descriptions.py reads and writes whole operators. It builds on json_values.py for JSON's own types, and on
json_numbers.py for DirectML's numbers.
"""
