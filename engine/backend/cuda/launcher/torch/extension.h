// The launcher through which Python calls any function of an extension. `python/kernspec/_gpu/extensions.py` writes the
// request and reads the reply, each as words. Its values are the request, a buffer for the reply, a buffer for the
// storages that the function made, and then each storage of the caller's.
#include <kernspec/elements.h>
#include <kernspec/torch.h>

#include <sstream>

void kernspec_bind(pybind11::module_&);

namespace kernspec::extension {

enum { request_value, reply_value, results_value, first_storage_value };

class Call {
    std::istringstream request{static_cast<const char*>(values[request_value].pointer)};
    std::ostringstream reply;
    // The caller's, and then the function's own.
    std::vector<std::shared_ptr<at::Tensor::Storage>> storages;
    // Each of the caller's storages that is on the host has a copy there, beside the bytes that carry it.
    std::vector<std::pair<at::Tensor, at::Tensor>> host_copies;

    template <class Type> Type next() {
        Type word{};
        request >> word;
        return word;
    }

    Object read() {
        Object object{Object::Kind(next<char>())};
        if (std::strchr("BIFD", object.kind)) object.number = std::strtold(next<std::string>().c_str(), nullptr);
        for (size_t left = std::strchr("SLU", object.kind) ? next<size_t>() : 0; left > 0; left--) {
            if (object.kind == Object::text) object.letters += char(next<int>());
            else object.items.push_back(read());
        }
        if (object.kind == Object::tensor) {
            at::Tensor::View view{storages.at(next<size_t>()), at::ScalarType(next<int>())};
            view.offset = next<int64_t>();
            take(view.sizes, read()), take(view.strides, read());
            object.elements = at::Tensor(view);
        }
        return object;
    }

    void write(const Object& object) {
        reply << ' ' << char(object.kind) << ' ';
        if (std::strchr("BID", object.kind)) reply << int64_t(object.number);
        if (object.kind == Object::real) reply << std::hexfloat << double(object.number);
        if (std::strchr("SLU", object.kind)) reply << object.letters.size() + object.items.size();
        for (const unsigned char letter : object.letters) reply << ' ' << int(letter);
        for (const Object& item : object.items) write(item);
        if (object.kind == Object::tensor) {
            const at::Tensor::View& view = object.elements.described();
            const size_t position = std::find(storages.begin(), storages.end(), view.storage) - storages.begin();
            if (position == storages.size()) storages.push_back(view.storage);
            reply << position << ' ' << int(view.type) << ' ' << view.offset;
            write(give(view.sizes)), write(give(view.strides));
        }
    }

    Object call_overload(const std::string& name, const Object& positional, const Object& keywords) {
        static const Module module = [] {
            Module bound;
            kernspec_bind(bound);
            return bound;
        }();
        std::string known;
        for (const Function& function : module.functions) {
            known += " `" + function.name + "`";
            if (function.name != name) continue;
            std::vector<Object> given = positional.items;
            size_t used = 0;
            for (size_t position = given.size(); position < function.parameters.size(); position++) {
                const Parameter& parameter = function.parameters[position];
                const auto is_named = [&](const Object& pair) { return pair.items[0].letters == parameter.name; };
                const auto named = std::find_if(keywords.items.begin(), keywords.items.end(), is_named);
                if (named != keywords.items.end()) given.push_back(named->items[1]), used++;
                else if (parameter.fallback) given.push_back(*parameter.fallback);
            }
            try {
                if (used == keywords.items.size()) return function.call(given);
            } catch (const Mismatch&) {
            }
        }
        end(Ending::crashed, ("the extension has no `" + name + "` that takes these arguments. It binds" + known).c_str());
    }

  public:
    void run() {
        const size_t callers = next<size_t>();
        for (size_t position = 0; position < callers; position++) {
            const auto options = at::TensorOptions(at::kByte).device(at::kCUDA);
            at::Tensor bytes = at::from_blob(values[first_storage_value + position].pointer, {next<int64_t>()}, {1}, options);
            if (!next<bool>()) bytes = host_copies.emplace_back(bytes, bytes.cpu()).second;
            storages.push_back(bytes.described().storage);
            storages.back()->is_callers = true;
        }
        follow_callers_stream();
        const Object name = read(), positional = read(), keywords = read();
        write(call_overload(name.letters, positional, keywords));
        for (const auto& [carrier, copy] : host_copies) carrier.copy_(copy);

        // A copy within the device lets the simulator follow bytes that nothing has written.
        const OnBehalfOf caller("return");
        std::ostringstream made;
        made << storages.size() - callers;
        size_t start = 0;
        for (size_t position = callers; position < storages.size(); position++) {
            const at::Tensor::Storage& storage = *storages[position];
            made << ' ' << start << ' ' << storage.bytes << ' ' << storage.is_on_device;
            if (storage.bytes > 0 && start + storage.bytes <= size_t(values[results_value].shape[0])) {
                cudaMemcpyAsync(static_cast<char*>(values[results_value].pointer) + start, storage.data, storage.bytes, cudaMemcpyDefault, 0);
            }
            start += (storage.bytes + 15) / 16 * 16;
        }
        const std::string text = made.str() + reply.str();
        if (text.size() >= size_t(values[reply_value].shape[0])) end(Ending::unsupported, "the extension returned too many values");
        cudaMemcpyAsync(values[reply_value].pointer, text.data(), text.size(), cudaMemcpyHostToDevice, 0);
    }
};

}  // namespace kernspec::extension

void kernspec_extension() { kernspec::extension::Call().run(); }
