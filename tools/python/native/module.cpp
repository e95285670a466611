// attest_native.judge. Only attest.testing calls it, with arguments that it has checked.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "attest/fuzz/generator/hard_inputs.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/numerics_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/json.hpp"
#include "judgement.hpp"

namespace attest::python {
namespace {

namespace nb = nanobind;

using AnyArray = nb::ndarray<nb::ro, nb::device::cpu>;
using Array4 = nb::ndarray<nb::ro, nb::ndim<4>, nb::device::cpu>;
using Doubles4 = nb::ndarray<double, nb::ndim<4>, nb::c_contig, nb::device::cpu>;
using Integers = std::vector<int64_t>;

// NumPy has no bfloat16 or fp8, so this gives unsigned integers, with DLPack's code for their real type.
nb::tuple bits_of(const nb::object& exporter) {
  const auto array = nb::cast<AnyArray>(exporter, false);
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::dlpack::dtype bits{static_cast<uint8_t>(nb::dlpack::dtype_code::UInt), array.dtype().bits, 1};
  const nb::capsule owner(new AnyArray(array), [](void* kept) noexcept { delete static_cast<AnyArray*>(kept); });
  return nb::make_tuple(
      nb::ndarray<nb::numpy, nb::ro>(array.data(), shape.size(), shape.data(), owner, array.stride_ptr(), bits),
      array.dtype().code);
}

class Call {
 public:
  Call(const std::string& attributes, double scale, const std::string& numerics, std::pair<Integers, Integers> queries,
       std::pair<Integers, Integers> keys, Integers pages)
      : given_{.attributes = read_attributes(JsonField::parse(attributes, "attributes")),
               .scale = scale,
               .queries = {std::move(queries.first), std::move(queries.second)},
               .keys = {std::move(keys.first), std::move(keys.second)},
               .pages = std::move(pages)} {
    read_numerics(JsonField::parse(numerics, "numerics"), numerics_);
  }

  void add(const std::string& port, const std::string& type, const Index4& dims, const std::optional<Array4>& bits) {
    GivenTensor& tensor = given_.tensors[port_named(port).value()] = {data_type_named(type).value(), dims};
    if (!bits) return;
    tensor.data = static_cast<const std::byte*>(kept_.emplace_back(*bits).data());
    for (size_t axis = 0; axis < 4; ++axis) {
      if (bits->shape_ptr()[axis] != dims[axis] || std::cmp_not_equal(bits->itemsize(), size_of(tensor.type))) {
        throw InputError(port + ": the array has other dims or another type than was said");
      }
      tensor.strides[axis] = bits->stride(axis);
    }
  }

  nb::dict judge(int threads, bool glances) const {
    std::map<Port, OutputJudgement> outputs;
    {
      const nb::gil_scoped_release others_run;
      outputs = python::judge(given_, numerics_, {threads, glances, heed_signals});
    }
    nb::dict all;
    for (const auto& [port, output] : outputs) all[std::string(name_of(port)).c_str()] = as_dict(output);
    return all;
  }

  // Into arrays of values and of bounds that have each output's dims.
  void expect(int threads, const std::map<std::string, std::pair<Doubles4, Doubles4>>& arrays) const {
    const nb::gil_scoped_release others_run;
    visit_expected(given_, numerics_, {threads, false, heed_signals},
                   [&](Port port, const Index4& at, std::span<const double> values, std::span<const double> bounds) {
                     const auto& [all_values, all_bounds] = arrays.at(std::string(name_of(port)));
                     std::ranges::copy(values, &all_values(at[0], at[1], at[2], 0));
                     std::ranges::copy(bounds, &all_bounds(at[0], at[1], at[2], 0));
                   });
  }

 private:
  static void heed_signals() {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

  static nb::dict as_dict(const OutputJudgement& output) {
    nb::dict dict;
    dict["elements"] = output.elements;
    dict["unspecified"] = output.unspecified;
    dict["is_vacuous"] = output.is_vacuous;
    dict["worst_ratio"] = output.worst_ratio;
    dict["common_gain"] = output.common_gain
                              ? nb::object(nb::make_tuple(output.common_gain->gain, output.common_gain->explained))
                              : nb::none();
    dict["wrong"] = output.wrong;
    dict["not_finite"] = output.not_finite;
    dict["too_large"] = output.too_large;
    dict["gain"] = output.products / output.squares;
    dict["along"] = output.along;
    dict["index"] = output.worst.index.value_or(Index4{});
    dict["actual"] = output.worst.actual;
    dict["expected"] = output.worst.expected;
    dict["bound"] = output.worst.bound;
    dict["missing_rounding"] = output.missing_rounding;
    return dict;
  }

  GivenCall given_;
  Numerics numerics_;
  std::vector<Array4> kept_;
};

void fill(const generator::NamedInputs& inputs, const std::string& name, uint64_t seed, const Doubles4& array) {
  const Port port = port_named(name).value();
  Index4 shape{};
  std::copy_n(array.shape_ptr(), 4, shape.begin());
  for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const Index4 start{row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2], 0};
    fill_row(inputs.recipes.at(port), seed, static_cast<Uid>(port), shape, start,
             {array.data() + row * shape[3], array.shape(3)});
  }
}

Blueprint sized(int64_t keys, int64_t qk_dim, int64_t v_dim) {
  Blueprint blueprint{.max_keys = keys, .qk_dim = qk_dim, .v_dim = v_dim};
  blueprint.attributes.scale = 1 / std::sqrt(static_cast<float>(qk_dim));
  return blueprint;
}

void define(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const InvalidGraph& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const Unsupported& error) {
      PyErr_SetString(PyExc_NotImplementedError, error.what());
    }
  });
  module.def("bits_of", bits_of);
  nb::class_<Call>(module, "Call")
      .def(nb::init<const std::string&, double, const std::string&, std::pair<Integers, Integers>,
                    std::pair<Integers, Integers>, Integers>())
      .def("add", &Call::add, nb::arg("port"), nb::arg("type"), nb::arg("dims"), nb::arg("bits").none())
      .def("judge", &Call::judge)
      .def("expect", &Call::expect);
  nb::class_<generator::NamedInputs>(module, "Inputs").def_ro("name", &generator::NamedInputs::name).def("fill", fill);
  module.def("hard_inputs", [](int64_t keys, int64_t qk_dim, int64_t v_dim) {
    return generator::hard_inputs(sized(keys, qk_dim, v_dim));
  });
  module.def("mask_probes", [](int64_t keys, int64_t qk_dim, int64_t v_dim) {
    return generator::mask_probe_inputs(sized(keys, qk_dim, v_dim));
  });
}

}  // namespace
}  // namespace attest::python

NB_MODULE(judge, module) { attest::python::define(module); }  // NOLINT(performance-unnecessary-value-param)
