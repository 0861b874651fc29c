// The native parts of fit, predict and evaluate.
#include "array/copy.h"
#include "autograd/mode.h"
#include "base/random.h"
#include "parallel/denormals.h"
#include "parallel/thread_count.h"
#include "python/bind.h"
#include "train/fields.h"
#include "train/gradient_buffers.h"
#include "train/loop.h"
#include "train/objective.h"
#include "train/sparse_input.h"

namespace pn {
namespace {

constexpr Mode kEvaluating{.records_gradients = false, .is_evaluating = true};

// Puts its thread in evaluation mode for the length of a `with` block.
struct Evaluating {
  Mode before;
};

// Whether it is a plain array of numbers that predict need not cut into batches.
bool is_one_batch(py::handle input) {
  if (Py_TYPE(input.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
  const auto array = py::reinterpret_borrow<py::array>(input);
  const char kind = array.dtype().kind();
  if (array.ndim() == 0 || !(kind == 'f' || kind == 'i' || kind == 'u' || kind == 'b')) return false;
  const bool holds_ids = kind == 'i' || (kind == 'u' && array.itemsize() > 1);
  return array.shape(0) <= inference_batch_size({array.shape(), array.shape() + array.ndim()}, holds_ids);
}

Array run_evaluating(const Step& model, const Tensor& x) {
  const py::gil_scoped_release release;
  const Scoped evaluating(mode, kEvaluating);
  const FlushDenormals flush;
  const bool needs_dtype = is_float(x.dtype()) && !model.weight();
  const Array output = model.run(needs_dtype ? Tensor::loose(converted(x.array(), DType::float32)) : x).array();
  return contiguous(is_float(output.dtype()) ? output : converted(output, DType::float32));
}

// predict's short way, or None where it has more to do. The two functions serve a model that has no native `step`.
py::object predict_one_batch(py::handle model, py::handle step, py::handle input, py::handle dtype_of,
                             py::handle own_arrays) {
  if (!is_one_batch(input)) return py::none();
  const Array x = borrow(input);
  if (py::detail::make_caster<Step> native; native.load(step, false))
    return to_numpy(run_evaluating(native, Tensor::loose(x)));

  auto argument = py::reinterpret_borrow<py::object>(input);
  if (py::reinterpret_borrow<py::array>(input).dtype().kind() == 'f') {
    argument = to_python(Tensor(copy_of(x, load_dtype(dtype_of(model)))));
  }
  const Scoped evaluating(mode, kEvaluating);
  const py::object output = model(argument);
  const Tensor* tensor = tensor_in(output);
  if (!tensor) return own_arrays(output);
  const Array copy = Array::empty(tensor->shape(), tensor->dtype());  // the model may keep what it returned
  copy_into(copy, tensor->array());
  return to_numpy(copy);
}

// Without a float dtype, as int64.
Array gather_columns(const std::vector<py::array>& columns, const py::array_t<Index, py::array::c_style>& rows,
                     py::handle float_dtype) {
  std::vector<Field> fields;
  Index length = std::numeric_limits<Index>::max();
  for (const py::array& column : columns) {
    if (column.ndim() != 1) fail("a column must be a vector");
    fields.push_back(
        {static_cast<const char*>(column.data()), column.strides(0), column.dtype().kind(), column.itemsize()});
    length = std::min<Index>(length, column.size());
  }
  const DType dtype = float_dtype.is_none() ? DType::int64 : load_dtype(float_dtype);
  const std::span<const Index> picks(rows.data(), rows.size());
  const py::gil_scoped_release release;
  return gather_fields(fields, length, picks, dtype);
}

void bind_batches(py::module_& module) {
  py::class_<Column>(module, "Column", py::module_local())
      .def(py::init([](const Array& values, const std::optional<Array>& picks) {
        return Column(values, picks.value_or(Array()));
      }))
      .def(
          "gather",
          [](const Column& self, Index begin, Index end, DType dtype) {
            return Tensor(self.gather({begin, end}, dtype));
          },
          ReleaseGil());
  py::class_<JoinedRows>(module, "JoinedRows", py::module_local())
      .def(py::init<Index, int>())
      .def(
          "put", [](JoinedRows& self, Index begin, Index end, const Array& output) { self.put({begin, end}, output); },
          ReleaseGil())
      .def("array", &JoinedRows::array);
  module.def("sparse_linear_step", [](const Array& offsets, const Array& columns, const Array& values, Index width,
                                      const Tensor& weight, const OptionalTensor& bias) {
    return sparse_linear_step({offsets, columns, values, width}, weight, bias);
  });
  module.def("gather_columns", gather_columns);
  module.def("inference_batch_size", inference_batch_size);
  module.def(
      "permutation",
      [](Index count, RandomKey key) {
        const Array order = Array::empty({count}, DType::int64);
        random_permutation(key, {order.data<Index>(), static_cast<std::size_t>(count)});
        return order;
      },
      ReleaseGil());
}

bool run_loop(Loop& loop, const py::object& objective, Index batches, const std::optional<Array>& rates,
              const py::function& show) {
  const auto look_up = [&] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    show();
  };
  const auto call_python = [&](Index batch) {
    const py::gil_scoped_acquire gil;
    const auto result = objective(batch).cast<std::pair<OptionalTensor, double>>();
    return LossValue{result.first, result.second};
  };
  NativeObjective* native = py::isinstance<NativeObjective>(objective) ? objective.cast<NativeObjective*>() : nullptr;
  const py::gil_scoped_release release;
  std::optional<FlushDenormals> flush;  // once for all steps, where none of the user's NumPy code can feel it
  if (native && loop.optimizer) flush.emplace();
  return loop.run(native ? Objective(std::ref(*native)) : Objective(call_python), batches, rates.value_or(Array()),
                  look_up);
}

void bind_loop(py::module_& module) {
  py::register_local_exception<NotFinite>(module, "NotFinite");
  module.def(
      "batch_loss",
      [](const Loss& loss, const Tensor& output, const Tensor& target, const OptionalTensor& row_weights) {
        const LossValue result = batch_loss(loss, output, target, row_weights);
        return std::pair(result.value, result.weight);
      },
      ReleaseGil());
  py::class_<NativeObjective>(module, "NativeObjective", py::module_local())
      .def(py::init([](const StepPtr& model, const Loss& loss, const Column& x, const Column& y,
                       const std::optional<Column>& row_weights, Index batch_size, Index batch_count, DType dtype,
                       bool keeps_outputs) {
        NativeObjective objective{model, loss, x, y, row_weights, {x.rows(), batch_size, batch_count}, dtype};
        if (keeps_outputs) objective.outputs.emplace(x.rows(), 0);
        return objective;
      }))
      .def_property_readonly("outputs", [](const NativeObjective& self) { return self.outputs.value().array(); });
  py::class_<Loop>(module, "Loop", py::module_local())
      .def(py::init([](std::vector<Tensor> trained, std::vector<Tensor> untrained, Optimizer* optimizer,
                       const py::object& update, std::optional<double> clip_norm, const py::object& exchange) {
             Loop loop{std::move(trained), std::move(untrained), optimizer, nullptr, clip_norm};
             loop.update = [update] {
               const py::gil_scoped_acquire gil;
               update();
             };
             if (exchange.is_none()) return loop;
             loop.exchange = [exchange](double weight) {
               const py::gil_scoped_acquire gil;
               return exchange(weight).cast<bool>();
             };
             return loop;
           }),
           py::keep_alive<1, 4>())
      .def("run", run_loop)
      .def_readonly("steps", &Loop::steps)
      .def_readonly("loss_sum", &Loop::loss_sum)
      .def_readonly("weight_sum", &Loop::weight_sum);
  py::class_<GradientBuffers>(module, "GradientBuffers", py::module_local())
      .def(py::init<const std::vector<Tensor>&>())
      .def_property_readonly("fingerprint", &GradientBuffers::fingerprint)
      .def("pack", &GradientBuffers::pack, ReleaseGil())
      .def("unpack", &GradientBuffers::unpack);
}

}  // namespace

void bind_training(py::module_& module) {
  bind_batches(module);
  bind_loop(module);
  module.def("predict_one_batch", predict_one_batch);
  py::class_<Evaluating>(module, "Evaluating", py::module_local())
      .def(py::init())
      .def("__enter__", [](Evaluating& self) { self.before = std::exchange(mode, kEvaluating); })
      .def("__exit__", [](const Evaluating& self, const py::args&) { mode = self.before; });
  using State = std::optional<std::pair<std::uint64_t, std::uint64_t>>;
  module.def("exchange_own_generator", [](const State& state) {
    const auto before =
        exchange_own_generator(state ? std::optional<RandomState>({state->first, state->second}) : std::nullopt);
    return before ? State({before->seed, before->draws}) : State();
  });
  module.def("cpu_count", cpu_count);
  module.def("cpu_quota", cpu_quota);
}

}  // namespace pn
