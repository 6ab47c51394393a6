/* Converts a value to the type of a C++ function's parameter, as C does with no cast. */
struct kernspec_image {
    char* bytes;
};
template <class Type> struct kernspec_to {
    template <class Given> static Type from(Given given) { return (Type)given; }
    static Type from(kernspec_image image) { return *(Type*)image.bytes; }
};
template <class Type> struct kernspec_to<Type&> {
    static Type& from(void* address) { return *(Type*)address; }
};
template <class Type> struct kernspec_to<Type&&> {
    static Type&& from(void* address) { return (Type&&)*(Type*)address; }
};
template <int Position, class First, class... Rest> struct kernspec_nth : kernspec_nth<Position - 1, Rest...> {};
template <class First, class... Rest> struct kernspec_nth<0, First, Rest...> {
    typedef First type;
};
template <int Position, class Result, class... Types, class Given>
static typename kernspec_nth<Position, Types...>::type kernspec_as(Result (*)(Types...), Given given) {
    return kernspec_to<typename kernspec_nth<Position, Types...>::type>::from(given);
}
