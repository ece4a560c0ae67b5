// Each file of this folder becomes one member of every exported library. It needs only the C
// library, uses no other member, and includes this first.
//
// `pyad/exporting/runtime_members.py` overwrites the placeholder below with as many characters that
// stand for the library, so any two link together, even if different versions of pyad made them.

#pragma once

#define pyad pyad_LIBRARY_PLACEHOLDER
#define PYAD_SYMBOL(name) pyad_LIBRARY_PLACEHOLDER_##name
