"""Reads, checks and runs the model files of Microsoft's DxDispatch tool."""
