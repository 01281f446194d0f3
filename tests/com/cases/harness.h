// Runs the cases of the files that the command line names. It ends the program at the first check that fails.

#pragma once

#include <cstdlib>
#include <vector>

#include <DirectML.h>

struct Case {
    std::string file;
    const char *name;
    void (*run)();
};

inline std::vector<Case> cases;

#define CASE(name)                                                                                                     \
    static void name();                                                                                                \
    static const bool name##_is_listed = (cases.push_back({__FILE__, #name, name}), true);                             \
    static void name()

inline void check(bool holds, const char *condition, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s is false. The last error was: %s\n", file, line, condition, anydml_last_error());
    std::_Exit(1);
}

#define CHECK(...) check(bool(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define OK(...) CHECK((__VA_ARGS__) == S_OK)
#define SAYS(words) CHECK(std::strstr(anydml_last_error(), words))

int main(int argc, char **argv) {
    for (int n = 1; n < argc; n++) {
        for (const Case &item : cases) {
            if (item.file.find(argv[n]) == std::string::npos) continue;
            item.run();
            printf("%s\n", item.name);
            fflush(stdout);
        }
    }
}
