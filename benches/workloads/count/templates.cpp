// Little text that gives a compiler much to do.
#include <map>
#include <regex>
#include <string>

std::map<std::string, int> words(const std::string &text) {
    std::map<std::string, int> counts;
    std::regex word("[a-z]+");
    for (std::sregex_iterator it(text.begin(), text.end(), word), end; it != end; ++it) counts[it->str()]++;
    return counts;
}
