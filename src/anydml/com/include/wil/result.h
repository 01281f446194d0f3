// The most used error macros of the Windows Implementation Library. anydml is not Microsoft's. MIT licence.

#pragma once

#include <anydml_prelude.h>

namespace wil {

class ResultException : public std::runtime_error {
  public:
    ResultException(HRESULT result, const char *file, int line)
        : std::runtime_error(describe(result, file, line)), result_(result) {}

    HRESULT GetErrorCode() const noexcept { return result_; }

  private:
    static std::string describe(HRESULT result, const char *file, int line) {
        char code[16];
        std::snprintf(code, sizeof code, "0x%08X", static_cast<unsigned>(result));
        return std::string(file) + ":" + std::to_string(line) + ": HRESULT " + code;
    }

    HRESULT result_;
};

inline HRESULT ResultFromCaughtException() noexcept {
    try {
        throw;
    } catch (const ResultException &error) {
        return error.GetErrorCode();
    } catch (const std::bad_alloc &) {
        return E_OUTOFMEMORY;
    } catch (...) {
        return HRESULT_FROM_WIN32(574); // ERROR_UNHANDLED_EXCEPTION
    }
}

namespace details {
inline HRESULT throw_if_failed(HRESULT result, const char *file, int line) {
    if (FAILED(result)) throw ResultException(result, file, line);
    return result;
}

inline HRESULT last_error() { return GetLastError() ? HRESULT_FROM_WIN32(GetLastError()) : E_FAIL; }
} // namespace details

} // namespace wil

#define THROW_HR(result) throw ::wil::ResultException((result), __FILE__, __LINE__)
#define THROW_IF_FAILED(result) ::wil::details::throw_if_failed((result), __FILE__, __LINE__)
#define THROW_HR_IF(result, condition) ((condition) ? THROW_HR(result) : void())
#define THROW_HR_IF_NULL(result, pointer) THROW_HR_IF(result, !(pointer))
#define THROW_IF_NULL_ALLOC(pointer) THROW_HR_IF_NULL(E_OUTOFMEMORY, pointer)
#define THROW_LAST_ERROR() THROW_HR(::wil::details::last_error())
#define THROW_LAST_ERROR_IF(condition) THROW_HR_IF(::wil::details::last_error(), condition)
#define THROW_LAST_ERROR_IF_NULL(pointer) THROW_LAST_ERROR_IF(!(pointer))
#define THROW_IF_WIN32_BOOL_FALSE(succeeded) THROW_LAST_ERROR_IF(!(succeeded))

#define RETURN_HR(result) return (result)
#define RETURN_HR_IF(result, condition)                                                                                \
    do {                                                                                                               \
        if (condition) return (result);                                                                                \
    } while (0)
#define RETURN_HR_IF_NULL(result, pointer) RETURN_HR_IF(result, !(pointer))
#define RETURN_IF_FAILED(result)                                                                                       \
    do {                                                                                                               \
        HRESULT wil_result = (result);                                                                                 \
        if (FAILED(wil_result)) return wil_result;                                                                     \
    } while (0)
#define CATCH_RETURN()                                                                                                 \
    catch (...) {                                                                                                      \
        return ::wil::ResultFromCaughtException();                                                                     \
    }
