// Each struct is one function: its `value`, and its `gradient` given that of the output. `a` and `b` are its settings.
#include "kernels/pointwise.h"

#include "simd/math.h"

namespace pn::PN_ISA {
namespace {

template <class V>
struct Cheap {
  static constexpr Nanoseconds kCost = 0.08;
  static constexpr bool kGradientReadsOutput = false;
  V a, b;

  static V of(double number) { return constant<V>(number); }
  static V sign(V x) { return x > 0 ? of(1) : x < 0 ? of(-1) : x * 0; }
};

template <class V>
struct Dear : Cheap<V> {
  static constexpr Nanoseconds kCost = 0.25;
};

// Activations

template <class V>
struct Relu : Cheap<V> {
  static constexpr bool kGradientReadsOutput = true;
  V value(V x) const { return at_least(x, V{}); }
  V gradient(V g, V y) const { return y <= 0 ? V{} : g; }
};

template <class V>
struct LeakyRelu : Cheap<V> {
  V value(V x) const { return x > 0 ? x : x * this->a; }
  V gradient(V g, V x) const { return x > 0 ? g : g * this->a; }
};

template <class V>
struct Sigmoid : Dear<V> {
  static constexpr bool kGradientReadsOutput = true;
  V value(V x) const { return sigmoid(x); }
  V gradient(V g, V y) const { return g * (1 - y) * y; }
};

template <class V>
struct Tanh : Dear<V> {
  static constexpr bool kGradientReadsOutput = true;
  V value(V x) const { return tanh(x); }
  V gradient(V g, V y) const { return g * fma(-y, y, this->of(1)); }
};

// In float32, the normal distribution function and GELU's slope are each ½ + x P(x²) / Q(x²): minimax fits, good to
// 3e-7, at under half the cost of an exponential. Past `edge` both are 0 or 1.
template <class V>
struct Gelu : Dear<V> {
  using Fit = std::array<double, 6>;
  static constexpr Fit kBelowP = {0.398942235,    0.0338529865,   0.00467728081,
                                  0.000168829039, 6.35213094e-06, 2.27490726e-08};
  static constexpr Fit kBelowQ = {1, 0.251522771, 0.0286460644, 0.00188446386, 7.36485305e-05, 1.19749638e-06};
  static constexpr Fit kSlopeP = {0.797884532,    -0.0307431728, 0.0142091511,
                                  2.41895919e-05, 3.5850463e-05, 1.90882889e-07};
  static constexpr Fit kSlopeQ = {1, 0.294806025, 0.0410647905, 0.00352876885, 0.000193521508, 8.88740797e-06};

  V fitted(V x, const Fit& p, const Fit& q, double edge) const {
    const V square = x * x, inside = fma(x, polynomial(square, p) / polynomial(square, q), this->of(0.5));
    return square > this->of(edge * edge) ? (x > 0 ? this->of(1) : V{}) : inside;
  }
  V value(V x) const {
    if constexpr (kIsFloat32<V>) {
      return x * fitted(x, kBelowP, kBelowQ, 5.5);
    } else {
      return x * Normal(x).below;
    }
  }
  V gradient(V g, V x) const {
    if constexpr (kIsFloat32<V>) {
      return g * fitted(x, kSlopeP, kSlopeQ, 6);
    } else {
      const Normal normal(x);
      return g * fma(x, normal.density, normal.below);
    }
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u).
template <class V>
struct GeluTanh : Dear<V> {
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kCubic = kLinear * 0.044715;
  V gate(V x) const { return sigmoid(x * fma(x * x, this->of(kCubic), this->of(kLinear))); }
  V value(V x) const { return x * gate(x); }
  V gradient(V g, V x) const {
    const V open = gate(x), square = at_most(x * x, this->of(1e4));  // where the gate is flat, 0 * inf must not arise
    return g * fma(x * open * (1 - open), fma(square, this->of(3 * kCubic), this->of(kLinear)), open);
  }
};

template <class V>
struct Silu : Dear<V> {
  V value(V x) const { return x / (1 + exp(-x)); }
  V gradient(V g, V x) const {
    const V open = sigmoid(x);
    return g * open * fma(x, 1 - open, this->of(1));
  }
};

template <class V>
struct Elu : Dear<V> {
  V value(V x) const { return x > 0 ? x : this->a * expm1(at_most(x, V{})); }
  V gradient(V g, V x) const { return x > 0 ? g : g * this->a * exp(x); }
};

template <class V>
V softplus(V x) {
  return at_least(x, V{}) + log1p(exp(-abs(x)));
}

// a is beta, and b the threshold past which the function is linear.
template <class V>
struct Softplus : Dear<V> {
  V value(V x) const { return x * this->a > this->b ? x : softplus(x * this->a) / this->a; }
  V gradient(V g, V x) const { return x * this->a > this->b ? g : g * sigmoid(x * this->a); }
};

// Other functions of one operand

template <class V>
struct Exp : Dear<V> {
  static constexpr bool kGradientReadsOutput = true;
  V value(V x) const { return exp(x); }
  V gradient(V g, V y) const { return g * y; }
};

template <class V>
struct Log : Dear<V> {
  V value(V x) const { return log(x); }
  V gradient(V g, V x) const { return g / x; }
};

template <class V>
struct Sqrt : Dear<V> {
  static constexpr bool kGradientReadsOutput = true;
  V value(V x) const { return sqrt(x); }
  V gradient(V g, V y) const { return g / (y + y); }
};

template <class V>
struct Abs : Cheap<V> {
  V value(V x) const { return abs(x); }
  V gradient(V g, V x) const { return g * this->sign(x); }
};

template <class V>
struct Sin : Dear<V> {
  V value(V x) const { return sin(x); }
  V gradient(V g, V x) const { return g * cos(x); }
};

template <class V>
struct Cos : Dear<V> {
  V value(V x) const { return cos(x); }
  V gradient(V g, V x) const { return -g * sin(x); }
};

template <class V>
struct Clamp : Cheap<V> {
  V value(V x) const { return at_most(at_least(x, this->a), this->b); }
  V gradient(V g, V x) const { return ((x >= this->a) & (x <= this->b)) ? g : V{}; }
};

template <class V>
struct Square : Cheap<V> {
  V value(V x) const { return x * x; }
  V gradient(V g, V x) const { return g * (x + x); }
};

template <class V>
struct Scale : Cheap<V> {
  V value(V x) const { return x * this->a; }
};

// Arithmetic

template <class V>
struct Add : Cheap<V> {
  V value(V x, V y) const { return x + y; }
};

template <class V>
struct AddScaled : Cheap<V> {
  V value(V x, V y) const { return fma(y, this->a, x); }
};

template <class V>
struct Subtract : Cheap<V> {
  V value(V x, V y) const { return x - y; }
};

template <class V>
struct Multiply : Cheap<V> {
  V value(V x, V y) const { return x * y; }
};

template <class V>
struct Divide : Cheap<V> {
  V value(V x, V y) const { return x / y; }
};

template <class V>
struct Power : Dear<V> {
  V value(V x, V y) const { return pow(x, y); }
};

// Equal operands share the gradient.
template <class V>
struct Maximum : Cheap<V> {
  V value(V x, V y) const { return y != y ? y : at_least(x, y); }
  V gradient(V g, V x, V y) const { return x < y ? V{} : x == y ? g / 2 : g; }
};

template <class V>
struct Minimum : Cheap<V> {
  V value(V x, V y) const { return y != y ? y : at_most(x, y); }
  V gradient(V g, V x, V y) const { return x > y ? V{} : x == y ? g / 2 : g; }
};

// 1 or 0. Here NaN equals NaN.
template <class V>
struct IsSame : Cheap<V> {
  V value(V x, V y) const { return ((x == y) | ((x != x) & (y != y))) ? this->of(1) : V{}; }
};

template <class V>
struct Select : Cheap<V> {
  V value(V condition, V x, V y) const { return condition != 0 ? x : y; }
};

// Losses of (output, target)

template <class V>
struct SquaredError : Cheap<V> {
  V value(V x, V y) const { return (x - y) * (x - y); }
  V gradient(V g, V x, V y) const { return (g + g) * (x - y); }
};

template <class V>
struct AbsoluteError : Cheap<V> {
  V value(V x, V y) const { return abs(x - y); }
  V gradient(V g, V x, V y) const { return g * this->sign(x - y); }
};

template <class V>
struct Huber : Cheap<V> {
  V slope(V error) const { return at_most(at_least(error, -this->a), this->a); }
  V value(V x, V y) const { return slope(x - y) * (x - y - slope(x - y) / 2); }
  V gradient(V g, V x, V y) const { return g * slope(x - y); }
};

// The two floors are PyTorch's: they keep a certain and wrong prediction finite.
template <class V>
struct BinaryCrossEntropy : Dear<V> {
  V value(V p, V y) const {
    const V floor = this->of(-100), log_of_no = p == 1 ? floor : log1p(-p);
    return (y - 1) * log_of_no - y * at_least(log(p), floor);
  }
  V gradient(V g, V p, V y) const { return g * (p - y) / at_least(p * (1 - p), this->of(1e-12)); }
};

template <class V>
struct LogisticLoss : Dear<V> {
  V value(V x, V y) const { return (x > 0 ? 1 - y : -y) * x + log1p(exp(-abs(x))); }
  V gradient(V g, V x, V y) const { return g * (sigmoid(x) - y); }
};

template <class Function, class... Operands>
constexpr int arity_of(auto (Function::*)(Operands...) const) {
  return sizeof...(Operands);
}

template <class Function, auto kMember, class T>
[[gnu::flatten]] void apply(T* out, const T* const* operands, Index count, const Settings& settings) {
  Function function;
  function.a = constant<Vec<T>>(settings.a);
  function.b = constant<Vec<T>>(settings.b);
  [&]<int... K>(std::integer_sequence<int, K...>) {
    const T* const in[] = {operands[K]...};
    for_each_vector<T>(
        count, [&](Index i, auto lanes) { lanes.store(out + i, (function.*kMember)(lanes.load(in[K] + i)...)); });
  }(std::make_integer_sequence<int, arity_of(kMember)>{});
}

template <template <class> class Function>
constexpr PointwiseFunction describe(const char* name) {
  using F32 = Function<Vec<float>>;
  using F64 = Function<Vec<double>>;
  PointwiseFunction described{name,
                              {arity_of(&F32::value), F32::kCost, apply<F32, &F32::value>, apply<F64, &F64::value>}};
  if constexpr (requires { &F32::gradient; }) {
    described.gradient = {arity_of(&F32::gradient), F32::kGradientReadsOutput ? Cheap<Vec<float>>::kCost : F32::kCost,
                          apply<F32, &F32::gradient>, apply<F64, &F64::gradient>};
    described.gradient_reads_output = F32::kGradientReadsOutput;
  }
  return described;
}

constexpr PointwiseFunction kFunctions[] = {
    describe<Relu>("relu"),
    describe<LeakyRelu>("leaky_relu"),
    describe<Sigmoid>("sigmoid"),
    describe<Tanh>("tanh"),
    describe<Gelu>("gelu"),
    describe<GeluTanh>("gelu_tanh"),
    describe<Silu>("silu"),
    describe<Elu>("elu"),
    describe<Softplus>("softplus"),
    describe<Exp>("exp"),
    describe<Log>("log"),
    describe<Sqrt>("sqrt"),
    describe<Abs>("abs"),
    describe<Sin>("sin"),
    describe<Cos>("cos"),
    describe<Clamp>("clamp"),
    describe<Square>("square"),
    describe<Scale>("scale"),
    describe<Add>("add"),
    describe<AddScaled>("add_scaled"),
    describe<Subtract>("subtract"),
    describe<Multiply>("multiply"),
    describe<Divide>("divide"),
    describe<Power>("power"),
    describe<Maximum>("maximum"),
    describe<Minimum>("minimum"),
    describe<IsSame>("is_same"),
    describe<Select>("select"),
    describe<SquaredError>("squared_error"),
    describe<AbsoluteError>("absolute_error"),
    describe<Huber>("huber"),
    describe<BinaryCrossEntropy>("binary_cross_entropy"),
    describe<LogisticLoss>("logistic_loss"),
};

void run(const ListPointwise& job) { *job.functions = kFunctions; }

}  // namespace
}  // namespace pn::PN_ISA

PN_KERNEL(ListPointwise)
