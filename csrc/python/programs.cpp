// Programs and arenas: planning, linking and running, and the facts that `explain` reports.

#include "autodiff/revolve.h"
#include "codegen/module.h"
#include "codegen/symbols.h"
#include "ir/error.h"
#include "ir/interrupt.h"
#include "ir/walk.h"
#include "passes/polling.h"
#include "python/bindings.h"
#include "python/routes.h"
#include "runtime/export_tables.h"

namespace pyad::python {
namespace {

using namespace ir;
using namespace py::literals;
using runtime::Arena;

struct TargetedProgram : runtime::Program {
  TargetedProgram(Function function, int vector_bytes, bool fma, int threads,
                  std::string_view fences, int64_t piece_size, int64_t direct_bytes,
                  std::pair<int64_t, int64_t> caches, bool is_exported)
      : Program(is_exported ? runtime::with_exportable_routines(std::move(function))
                            : std::move(function),
                {.fuse = vector_bytes > 0,
                 .threads = threads,
                 .matmul = is_exported ? nullptr : numpy_matmul(),
                 .caches = {caches.first, caches.second}},
                fences == "before"  ? passes::Fences::Before
                : fences == "after" ? passes::Fences::After
                                    : passes::Fences::None,
                direct_bytes),
        target{vector_bytes, fma, 2 * caches.second, is_exported},
        piece_size(piece_size) {}

  codegen::Target target;
  int64_t piece_size;
};

py::list checkpoints(const TargetedProgram& program) {
  py::list rows;
  for (const Statement& statement : program.untuned().entries[0]) {
    for_each_nested(statement, [&](const Statement& s) {
      const auto* loop = s.as<Loop>();
      if (!loop || loop->checkpoints == 0) return;
      int64_t length = 1;
      for (const Statement& inner : loop->body) {
        if (const auto* segment = inner.as<Loop>()) length = segment->index->bounds.length();
      }
      const bool is_known = !loop->running && loop->count->op == Op::Constant;
      std::optional<int64_t> repeats;
      if (is_known) repeats = autodiff::repeats(loop->index->bounds.length(), loop->checkpoints);
      rows.append(file_and_line(s.source) + py::make_tuple(length, loop->checkpoints, repeats));
    });
  }
  return rows;
}

py::list taped_loops(const TargetedProgram& program) {
  py::list rows;
  for (const auto& [counter, trips, bytes, work] : autodiff::taped_loops(program.untuned()))
    rows.append(py::make_tuple(counter, trips, bytes, work));
  return rows;
}

void list_kernels(const Block& block, size_t entry, py::list& rows) {
  py::object scalar_run;  // the lines of the run of scalar code that is open, if one is
  py::set listed;
  for (const Statement& s : block) {
    const auto* assign = s.as<Assign>();
    const auto* call = s.as<Call>();
    const bool is_scalar = assign && assign->domain.empty();
    if (!is_scalar && !s.as<Check>()) scalar_run = {};
    for_each_block(s, [&](const Block& inner) { list_kernels(inner, entry, rows); });
    if (!assign && !call) continue;

    py::list lines = scalar_run ? scalar_run.cast<py::list>() : py::list();
    if (!scalar_run) {
      const Shape shape = assign                  ? bounds_of(assign->domain)
                          : call->outputs.empty() ? Shape()
                                                  : call->outputs[0]->shape;
      rows.append(py::make_tuple(entry, py::tuple(py::cast(shape)), lines));
      listed.clear();
    }
    if (is_scalar) scalar_run = lines;
    for (const SourceLine& source :
         assign && !assign->fused_lines.empty() ? assign->fused_lines : std::vector{s.source}) {
      const py::tuple line = file_and_line(source);
      if (!source.file || listed.contains(line)) continue;
      listed.add(line);
      lines.append(line);
    }
  }
}

py::list kernels(const TargetedProgram& program) {
  py::list rows;
  const std::vector<Block>& entries = program.untuned().entries;
  for (size_t entry = 0; entry < entries.size(); ++entry) list_kernels(entries[entry], entry, rows);
  return rows;
}

py::list python_calls(const TargetedProgram& program) {
  py::list rows;
  for_each_statement(program.function(), [&](const Statement& s) {
    if (const auto* call = s.as<Call>(); call && call->routine->calls_python)
      rows.append(py::make_tuple(call->routine->name) + file_and_line(s.source));
  });
  return rows;
}

py::list unexportable_calls(const TargetedProgram& program) {
  py::list rows;
  for (const runtime::CallSite& site : program.call_sites()) {
    if (!runtime::is_exportable(*site.routine))
      rows.append(py::make_tuple(site.routine->name) + file_and_line(site.warning.source));
  }
  return rows;
}

std::vector<runtime::Warning> possible_warnings(const TargetedProgram& program) {
  std::vector<runtime::Warning> found;
  for (const runtime::CallSite& site : program.call_sites()) {
    if (!site.warning.text.empty()) found.push_back(site.warning);
  }
  return found;
}

py::dict operation_symbols() {
  py::dict symbols;
  for (const OpInfo& op : all_ops()) {
    for (size_t t = 0; t < kDTypeNames.size(); ++t) {
      const py::str name(codegen::op_symbol(op.op, static_cast<DType>(t)));
      if (op.functions[t]) symbols[name] = py::make_tuple(static_cast<int>(op.op), t);
    }
  }
  return symbols;
}

py::list saves(const TargetedProgram& program) {
  py::list rows;
  BufferSet listed;
  for_each_statement(program.function(), [&](const Statement& s) {
    if (!s.as<Assign>()) return;
    for_each_write(s, [&](const Buffer& tape) {
      const bool grows = tape->role == Role::GrowingTape;
      if ((!grows && tape->role != Role::Tape) || !listed.insert(tape).second) return;
      const int64_t bytes = grows ? tape->strides[0] * size_of(tape->dtype) : tape->bytes();
      rows.append(file_and_line(s.source) + py::make_tuple(bytes, grows));
    });
  });
  return rows;
}

py::list temporaries(const TargetedProgram& program) {
  py::list rows;
  BufferSet listed;
  for_each_statement(program.function(), [&](const Statement& s) {
    if (s.as<Move>() || !s.source.file) return;
    for_each_write(s, [&](const Buffer& buffer) {
      if (buffer->role == Role::Local && buffer->rank() > 0 && listed.insert(buffer).second)
        rows.append(file_and_line(s.source) + py::make_tuple(buffer->bytes()));
    });
  });
  return rows;
}

std::vector<size_t> direct_results(const TargetedProgram& program) {
  std::vector<size_t> found;
  for (size_t k = 0; k < program.function().results.size(); ++k) {
    if (program.plan().direct_results.find(k)) found.push_back(k);
  }
  return found;
}

bool is_brief(const TargetedProgram& program) {
  constexpr int64_t kBriefFuel = 1000;
  bool polls = false;
  for_each_statement(program.function(), [&](const Statement& s) {
    polls |= s.as<Loop>() && passes::polls(*s.as<Loop>());
  });
  return !polls && std::ranges::all_of(program.function().entries, [](const Block& entry) {
    return passes::fuel_for(entry) < kBriefFuel;
  });
}

int64_t size(const TargetedProgram& program) {
  int64_t total = 0;
  for_each_statement(program.function(), [&](const Statement& s) {
    Exprs roots;
    for_each_operand(s, [&](const Expr& e) { roots.push_back(e); });
    // A kernel has loops, and perhaps two versions of its body, around its operations.
    constexpr int64_t kKernelOverhead = 40;
    const bool is_kernel = s.as<Assign>() && !s.as<Assign>()->domain.empty();
    total += static_cast<int64_t>(post_order(roots, false).size()) + is_kernel * kKernelOverhead;
  });
  return total;
}

std::string llvm_ir(const TargetedProgram& p) {
  return codegen::emit_module(p.function(), p.plan(), p.target, p.piece_size);
}

py::list llvm_modules(const TargetedProgram& p) {
  py::list rows;
  for (const auto& [text, is_optimised] :
       codegen::emit_modules(p.function(), p.plan(), p.target, p.piece_size)) {
    rows.append(py::make_tuple(text, is_optimised));
  }
  return rows;
}

}  // namespace

int64_t run_on_arrays(Arena& arena, size_t entry,
                      const std::vector<std::optional<py::array>>& inputs) {
  const Function& function = arena.program().function();
  expect(entry < function.entries.size(), "no such entry");
  expect(inputs.size() == function.inputs.size(), "a run was given the wrong number of inputs");
  std::vector<const void*> addresses;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k]) expect_layout(*inputs[k], function.inputs[k]);
    addresses.push_back(inputs[k] ? inputs[k]->data() : nullptr);
  }
  int64_t status = 0;
  {
    const py::gil_scoped_release released;
    status = arena.run(entry, addresses.data());
  }
  arena.frame().raise_pending();
  return status;
}

void bind_programs(py::module_& module) {
  const std::pair caches(passes::host_caches().own, passes::host_caches().shared);
  module.attr("CACHES") = caches;
  py::class_<TargetedProgram, std::shared_ptr<TargetedProgram>>(module, "Program")
      .def(py::init<Function, int, bool, int, std::string_view, int64_t, int64_t,
                    std::pair<int64_t, int64_t>, bool>(),
           "function"_a, py::kw_only(), "vector_bytes"_a = 0, "fma"_a = false, "threads"_a = 1,
           "fences"_a = "", "piece_size"_a = codegen::kPieceSize,
           "direct_bytes"_a = passes::kLeastDirectBytes, "caches"_a = caches,
           "is_exported"_a = false, kInterruptible)
      .def_property_readonly("function", [](const TargetedProgram& p) { return p.function(); })
      .def_property_readonly("arena_bytes",
                             [](const TargetedProgram& p) { return p.plan().arena_bytes; })
      .def_property_readonly("is_fused",
                             [](const TargetedProgram& p) { return p.target.vector_bytes > 0; })
      .def_property_readonly("size", size)
      .def_property_readonly("is_brief", is_brief)
      .def_property_readonly("is_linked", [](const TargetedProgram& p) { return p.is_linked(); })
      .def_property_readonly("kernels", kernels)
      .def_property_readonly("python_calls", python_calls)
      .def_property_readonly("unexportable_calls", unexportable_calls)
      .def_property_readonly("possible_warnings", possible_warnings)
      .def_property_readonly("saves", saves)
      .def_property_readonly("temporaries", temporaries)
      .def_property_readonly("direct_results", direct_results)
      .def_property_readonly("checkpoints", checkpoints)
      .def_property_readonly("taped_loops", taped_loops)
      .def(
          "export_tables",
          [](const TargetedProgram& p, const LeafRows& leaves, const OutputRows& outputs,
             const runtime::SignatureTables& signature, size_t tape_bytes) {
            return runtime::export_tables(p, route_tables(p, true, leaves, outputs), signature,
                                          tape_bytes);
          },
          "leaves"_a, "outputs"_a, "signature"_a, "tape_bytes"_a)
      .def("llvm_ir", llvm_ir, kInterruptible)
      .def("llvm_modules", llvm_modules, kInterruptible)
      .def(
          "link",
          [](TargetedProgram& p, const std::vector<uintptr_t>& addresses, py::object owner) {
            std::vector<runtime::Program::Entry> entries;
            for (uintptr_t address : addresses)
              entries.push_back(reinterpret_cast<runtime::Program::Entry>(address));
            p.link(std::move(entries), hold(std::move(owner)));
          },
          "entries"_a, "owner"_a);

  module.def("operation_symbols", operation_symbols);
  module.def("runtime_symbols", [] {
    py::dict symbols;
    for (const auto& [name, address] : runtime::runtime_symbols())
      symbols[py::str(name)] = reinterpret_cast<uintptr_t>(address);
    return symbols;
  });

  py::class_<runtime::Warning>(module, "Warning")
      .def_readonly("text", &runtime::Warning::text)
      .def_property_readonly("place",
                             [](const runtime::Warning& w) { return file_and_line(w.source); });

  py::class_<Arena, std::shared_ptr<Arena>>(module, "Arena")
      .def(py::init([](std::shared_ptr<TargetedProgram> program, std::optional<int64_t> limit,
                       bool interruptible) {
             auto arena = std::make_shared<Arena>(std::move(program));
             if (interruptible) arena->frame().check_interrupt = check_signals;
             if (limit) arena->frame().tape_limit = *limit - arena->program().plan().arena_bytes;
             return arena;
           }),
           "program"_a, "memory_limit"_a = py::none(), py::kw_only(), "interruptible"_a = true)
      .def_property_readonly(
          "handle",
          [](Arena& c) { return reinterpret_cast<uintptr_t>(static_cast<pyad_cache*>(&c)); })
      .def_property_readonly("bytes", &Arena::bytes)
      .def_property_readonly("tape_bytes", [](Arena& c) { return c.frame().tape_bytes(); })
      .def_property_readonly("redirections", &Arena::redirections)
      .def(
          "redirect",
          [](Arena& c, size_t k, py::array to) {
            expect_layout(to, c.program().function().results.at(k));
            c.redirect(k, to.mutable_data());
          },
          "k"_a, "to"_a)
      .def("restore", &Arena::restore)
      .def("run", run_on_arrays, "entry"_a, "inputs"_a)
      .def(
          "result",
          [](const Arena& c, size_t k) {
            const Buffer& buffer = c.program().function().results.at(k);
            return copy_of(buffer, c.result(k));
          },
          "k"_a)
      .def_property_readonly(
          "warning_flag",
          [](Arena& c) { return reinterpret_cast<uintptr_t>(&c.frame().warnings.has_drawn); })
      .def("take_warnings",
           [](Arena& c) {
             c.frame().warnings.has_drawn = false;
             return std::exchange(c.frame().warnings.drawn, {});
           })
      .def(
          "perturb",
          [](Arena& c, std::optional<runtime::Warning> w) { c.frame().warnings.perturbed = w; },
          "warning"_a)
      .def("raise_pending", [](Arena& c) { c.frame().raise_pending(); });
}

}  // namespace pyad::python
