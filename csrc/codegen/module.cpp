#include "codegen/module.h"
namespace pyad::codegen { std::string emit_module(const ir::Function&, const passes::MemoryPlan&, const Target&) { return ""; } }
