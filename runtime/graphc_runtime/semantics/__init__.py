"""What each op means: its numpy kernel, and the interpreter that back ends must agree with."""
