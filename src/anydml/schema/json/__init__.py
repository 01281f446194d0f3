"""Descriptions as JSON, in the spelling of DxDispatch's model files."""
