"""Small tensors as straight-line code, in which each element lives in a register or a lane."""
