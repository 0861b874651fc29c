// Convolution, pooling, resizing and batch normalisation. The functional forms make a step and call it.
#include "ops/images/conv.h"
#include "ops/images/interpolate.h"
#include "ops/images/pooling.h"
#include "ops/pad_edges.h"
#include "python/bind.h"

void pn::bind_images(py::module_& module) {
  module.def("conv_step",
             [](const Tensor& weight, const OptionalTensor& bias, const Shape& stride,
                const std::optional<Shape>& padding, const Shape& dilation, Index groups,
                const std::string& padding_mode, const std::optional<Shape>& output_padding) -> StepPtr {
               return std::make_shared<ConvStep>(
                   Conv{weight, bias, stride, padding.value_or(Shape::filled(stride.rank(), 0)), dilation, groups,
                        !padding, padding_mode, output_padding.has_value(), output_padding.value_or(Shape())});
             });
  module.def("pad_edges", pad_edges, ReleaseGil());

  py::class_<Pooling>(module, "Pooling", py::module_local()).def(py::init<Shape, Shape, Shape, Shape, bool>());
  module.def("max_pool_step", [](const Pooling& pooling) -> StepPtr { return std::make_shared<MaxPoolStep>(pooling); });
  module.def(
      "max_pool_with_indices",
      [](const Tensor& x, const Pooling& pooling) {
        Array places;
        Tensor values = max_pool(x, pooling, &places);
        return std::pair(values, places);
      },
      ReleaseGil());
  module.def("avg_pool_step", [](const Pooling& pooling, bool counts_padding, std::optional<Index> divisor) {
    return step_from([=](const Tensor& x) { return avg_pool(x, pooling, counts_padding, divisor); });
  });
  module.def("adaptive_avg_pool_step", [](const Shape& sizes) {
    return step_from([=](const Tensor& x) { return adaptive_avg_pool(x, sizes); });
  });
  module.def("interpolate_step", [](const Shape& sizes, const std::vector<double>& scales, const std::string& name,
                                    bool align_corners, bool recomputes_scales) {
    return step_from([options = Interpolation{sizes, scales, name, align_corners, recomputes_scales}](const Tensor& x) {
      return interpolate(x, options);
    });
  });

  module.def(
      "batch_norm",
      [](const Tensor& x, const OptionalTensor& mean, const OptionalTensor& variance, const OptionalTensor& weight,
         const OptionalTensor& bias, bool is_training, double momentum,
         double eps) { return batch_norm(x, {mean, variance, weight, bias, is_training, momentum, eps}); },
      ReleaseGil());
  module.def("batch_norm_step",
             [](int dims, const OptionalTensor& mean, const OptionalTensor& variance, const OptionalTensor& weight,
                const OptionalTensor& bias, bool is_training, std::optional<double> momentum, double eps,
                const std::optional<Array>& batches_seen, bool tracks) -> StepPtr {
               if (batches_seen && (batches_seen->dtype() != DType::int64 || batches_seen->size() != 1 ||
                                    !batches_seen->storage().is_writable)) {
                 fail<TypeError>("BatchNorm: num_batches_tracked must be a writable NumPy array of one int64");
               }
               return std::make_shared<BatchNormStep>(BatchNorm{mean, variance, weight, bias, is_training, momentum,
                                                                eps, batches_seen.value_or(Array()), tracks},
                                                      dims);
             });
}
