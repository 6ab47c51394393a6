// The part of pybind11 that an extension's module needs: it binds functions by name, and converts their arguments.
#pragma once

#include <array>
#include <optional>
#include <tuple>

namespace kernspec::extension {

// A Python value.
struct Object {
    enum Kind : char { none = 'N', truth = 'B', whole = 'I', real = 'F', text = 'S', dtype = 'D', tensor = 'T', list = 'L', tuple = 'U' };
    Kind kind = none;
    long double number = 0;
    std::string letters;
    at::Tensor elements;
    std::vector<Object> items;
};

// Thrown where an argument does not fit its parameter, so that the next overload is tried.
struct Mismatch {};

template <class Type> constexpr bool is_optional = false;
template <class Type> constexpr bool is_optional<std::optional<Type>> = true;
template <class Type> constexpr bool is_vector = false;
template <class Type> constexpr bool is_vector<std::vector<Type>> = true;
template <class Type, class = void> constexpr bool is_tuple = false;
template <class Type> constexpr bool is_tuple<Type, std::void_t<decltype(std::tuple_size<Type>::value)>> = true;

// What holds the argument of a parameter.
template <class Type> struct Holder { using type = Type; };
template <> struct Holder<at::IntArrayRef> { using type = std::vector<int64_t>; };
template <class Type> using Held = typename Holder<std::remove_cv_t<std::remove_reference_t<Type>>>::type;

template <class Type> void take(Type& target, const Object& given) {
    const auto expect = [&](const char* kinds) {
        if (!std::strchr(kinds, given.kind)) throw Mismatch();
    };
    if constexpr (is_optional<Type>) {
        if (given.kind != Object::none) take(target.emplace(), given);
    } else if constexpr (std::is_same_v<Type, at::Tensor>) {
        expect("T"), target = given.elements;
    } else if constexpr (std::is_same_v<Type, at::ScalarType>) {
        expect("D"), target = Type(int(given.number));
    } else if constexpr (std::is_same_v<Type, at::Scalar>) {
        expect("BIF"), target = given.number, target.is_float = given.kind == Object::real;
    } else if constexpr (std::is_same_v<Type, std::string>) {
        expect("S"), target = given.letters;
    } else if constexpr (std::is_arithmetic_v<Type>) {
        if (given.kind == Object::tensor && given.elements.numel() == 1 && (std::is_floating_point_v<Type> || !given.elements.is_floating_point())) {
            return void(target = given.elements.template item<Type>());
        }
        expect(std::is_floating_point_v<Type> || std::is_same_v<Type, bool> ? "BIF" : "BI"), target = Type(given.number);
        if (std::is_integral_v<Type> && !std::is_same_v<Type, bool> && target != given.number) throw Mismatch();
    } else if constexpr (is_vector<Type>) {
        expect("LU");
        for (const Object& item : given.items) {
            typename Type::value_type taken{};
            take(taken, item), target.push_back(taken);
        }
    } else {
        static_assert(is_tuple<Type>, "the virtual GPU cannot pass this type from Python");
        expect("LU");
        if (given.items.size() != std::tuple_size_v<Type>) throw Mismatch();
        size_t next = 0;
        std::apply([&](auto&... each) { (take(each, given.items[next++]), ...); }, target);
    }
}

template <class Type> Object give(const Type& value) {
    Object made;
    if constexpr (std::is_same_v<Type, Object>) {
        made = value;
    } else if constexpr (is_optional<Type>) {
        if (value) made = give(*value);
    } else if constexpr (std::is_same_v<Type, at::Tensor>) {
        if (value.defined()) made.kind = Object::tensor, made.elements = value;
    } else if constexpr (std::is_same_v<Type, at::ScalarType>) {
        made = {Object::dtype, static_cast<long double>(int(value))};
    } else if constexpr (std::is_arithmetic_v<Type>) {
        made = {std::is_same_v<Type, bool> ? Object::truth : std::is_integral_v<Type> ? Object::whole : Object::real, static_cast<long double>(value)};
    } else if constexpr (std::is_same_v<Type, std::nullopt_t> || std::is_null_pointer_v<Type>) {
    } else if constexpr (std::is_convertible_v<Type, std::string>) {
        made = {Object::text, 0, value};
    } else if constexpr (is_tuple<Type>) {
        made.kind = Object::tuple;
        std::apply([&](const auto&... each) { (made.items.push_back(give(each)), ...); }, value);
    } else {
        made.kind = Object::list;
        for (const auto& each : value) made.items.push_back(give(each));
    }
    return made;
}

struct Parameter {
    std::string name;
    std::optional<Object> fallback;
    explicit Parameter(const char* name) : name(name) {}
    template <class Type> Parameter operator=(const Type& value) const {
        Parameter with_default(name.c_str());
        with_default.fallback = give(value);
        return with_default;
    }
};

struct Function {
    std::string name;
    // Empty unless the binding names them.
    std::vector<Parameter> parameters;
    std::function<Object(const std::vector<Object>&)> call;
};

template <class Result, class... Parameters> auto converting(std::function<Result(Parameters...)> function) {
    return [function](const std::vector<Object>& given) {
        std::tuple<Held<Parameters>...> arguments;
        take(arguments, Object{Object::tuple, 0, "", {}, given});
        if constexpr (std::is_void_v<Result>) return std::apply(function, arguments), Object();
        else return give(std::apply(function, arguments));
    };
}

struct Module {
    std::vector<Function> functions;

    template <class Callable, class... Extras> Module& def(const char* name, Callable callable, const Extras&... extras) {
        functions.push_back({name, {}, converting(std::function(callable))});
        (note(extras), ...);
        return *this;
    }
    Binding doc() { return {}; }
    Binding attr(const char*) { return {}; }

  private:
    void note(const Parameter& parameter) { functions.back().parameters.push_back(parameter); }
    template <class Other> void note(const Other&) {}
};

}  // namespace kernspec::extension

namespace pybind11 {
using module_ = kernspec::extension::Module;
using arg = kernspec::extension::Parameter;
using none = kernspec::extension::Object;
}  // namespace pybind11

namespace torch {
template <class Function> Function wrap_pybind_function(Function function) { return function; }
}  // namespace torch

#define PYBIND11_MODULE(name, variable) void kernspec_bind(pybind11::module_& variable)
