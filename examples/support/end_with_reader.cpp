// Ends the program as soon as the pipe that it writes to has no reader. An example's Python process
// is that reader, so the program ends with it, whatever signal ended it. Linking this file
// suffices.
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <thread>

namespace {

void exit_once_unread() {
  // A pipe never has priority data, so only the loss of its reader ends the wait.
  pollfd output{.fd = STDOUT_FILENO, .events = POLLRDBAND, .revents = 0};
  while (poll(&output, 1, -1) < 0 && errno == EINTR) continue;
  // A reader that has all it wants may close the pipe first, and then look at the status.
  if ((output.revents & (POLLERR | POLLHUP)) != 0) std::_Exit(EXIT_SUCCESS);
}

[[gnu::constructor]] void watch_output() {
  struct stat output {};
  if (fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode)) {
    std::thread(exit_once_unread).detach();
  }
}

}  // namespace
