// A refusal is thrown as an Error. The method that the program called reports it, and turns it into an HRESULT.

#pragma once

#include <unistd.h>

#include <sstream>

#include "declarations.h"

namespace anydml {

struct Error {
    HRESULT result;
    std::string message;
};

template <class... Parts> std::string text(const Parts &...parts) {
    std::ostringstream stream;
    stream.imbue(std::locale::classic());
    (stream << ... << parts);
    return stream.str();
}

template <class... Parts> [[noreturn, gnu::cold]] void fail_with(HRESULT result, const Parts &...parts) {
    throw Error{result, text(parts...)};
}

template <class... Parts> [[noreturn, gnu::cold]] void refuse(const Parts &...parts) {
    fail_with(E_INVALIDARG, parts...);
}

template <class Type> Type &required(Type *pointer, const char *name) {
    if (!pointer) refuse(name, " is null; expected a pointer.");
    return *pointer;
}

// Throws the failure of a function of the C library.
inline void check(int result) {
    if (FAILED(result)) throw Error{result, anydml_last_error()};
}

// The sum of the offset and the size may overflow.
inline bool fits(UINT64 offset, UINT64 size, UINT64 capacity) { return size <= capacity && offset <= capacity - size; }

// An array that the program passed, for a range-based loop.
template <class Item> class Items {
  public:
    Items(Item *first, UINT count, const char *name) : first_(count ? &required(first, name) : first), count_(count) {}

    Item *begin() const { return first_; }
    Item *end() const { return first_ + count_; }
    Item &operator[](size_t index) const { return first_[index]; }

  private:
    Item *first_;
    size_t count_;
};

struct Method {
    const char *owner; // null for a plain function
    const char *name;
};

// Where an object's failures go. By default that is standard error, and there is no device to remove.
class Reporter {
  public:
    virtual ~Reporter() = default;

    virtual void show(const std::string &message) {
        // Once a program has used std::wcerr, the stream `stderr` takes no narrow text.
        std::string line = "anydml: " + message + "\n";
        [[maybe_unused]] ssize_t written = write(STDERR_FILENO, line.data(), line.size());
    }

    virtual HRESULT removal_reason() const { return S_OK; }
    virtual void remove_device(HRESULT /* reason */) {}

    // Runs the body of a method, and returns its failure, if any.
    template <class Body> HRESULT attempt(Method method, Body body) noexcept {
        try {
            body();
            return S_OK;
        } catch (const Error &error) {
            return report(method, error.result, error.message.c_str());
        } catch (const std::bad_alloc &) {
            return report(method, E_OUTOFMEMORY, "Out of memory.");
        }
    }

    // The same, for a method that a removed device ignores.
    template <class Body> HRESULT attempt_unless_removed(Method method, Body body) noexcept {
        return FAILED(removal_reason()) ? DXGI_ERROR_DEVICE_REMOVED : attempt(method, body);
    }

    // The same, for a method that has no HRESULT to return.
    template <class Body> void attempt_or_remove(Method method, Body body) noexcept {
        if (FAILED(removal_reason())) return;
        if (HRESULT result = attempt(method, body); FAILED(result)) remove_device(result);
    }

    // The body of every method that the library lacks.
    template <class Result> Result not_implemented(Method method) noexcept {
        report(method, E_NOTIMPL, "This method is not implemented.");
        if constexpr (std::is_same_v<Result, HRESULT>) {
            return E_NOTIMPL;
        } else {
            remove_device(E_NOTIMPL);
            return Result();
        }
    }

  private:
    HRESULT report(Method method, HRESULT result, const char *message) noexcept {
        try {
            std::string line = text(method.owner ? text(method.owner, "::") : "", method.name, ": ", message);
            fail(result, "%s", line.c_str());
            show(line);
        } catch (const std::bad_alloc &) { // The HRESULT still tells the program.
        }
        return result;
    }
};

} // namespace anydml
