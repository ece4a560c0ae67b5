"""The machinery behind every operator: from a call's arguments to a program, and back.

Reading order: `selection` (`outputs` and `wrt`), `task` (a prep's fixed part), `signature` and
`trees` (the structure of arguments and of derivatives), `variant` (a recording), `plans` (the
function that an operator makes of one), `programs` (fitting and compiling it), `engine` (finding a
variant that holds), `_fast` (the call itself, in Cython) and `matrices` (many directions).
"""
