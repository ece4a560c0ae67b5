"""The machinery behind every operator: from a call's arguments to a program, and back.

Reading order: `selection` (`outputs` and `wrt`), `task` (a prep's fixed part), `signature` and
`trees` (the structure of arguments and of derivatives), `variant` (a recording), `plans` (the
program that an operator makes of one), `engine` (finding a variant that holds) and `_fast` (the
call itself, in Cython).
"""
