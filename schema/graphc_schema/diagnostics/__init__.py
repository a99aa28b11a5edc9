"""Coded problems, their places in a spec, and the exceptions that carry them.

Each family of codes has a module: `reading` G01, `naming` G02, `typing_rules` G03, `control` G04,
`files` G05, `limits` G06, `feeding` G07, `running` G08, `lints` G09, `importing` G10 and
`exporting` G11.
"""
