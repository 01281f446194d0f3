// The owner of an event, as the Windows Implementation Library names it. anydml is not Microsoft's. MIT licence.

#pragma once

#include <memory>

#include <wil/result.h>

namespace wil {

namespace details {
struct close_handle {
    void operator()(HANDLE handle) const noexcept { CloseHandle(handle); }
};
} // namespace details

using unique_handle = std::unique_ptr<void, details::close_handle>;

} // namespace wil
