// Real headers that define common words as macros, in an order in which they suit each other.
#pragma once

// clang-format off
// NOLINTBEGIN(modernize-deprecated-headers)
#include <QtCore/QObject>

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <arpa/telnet.h>
#include <complex.h>
#include <elf.h>
#include <fcntl.h>
#include <net/if.h>
#include <netdb.h>
#include <signal.h>
#include <sys/dir.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <syslog.h>
#include <termios.h>

#include <gsl/gsl_math.h>

#include <X11/X.h>
#include <X11/Xatom.h>
#include <X11/Xlib.h>
#include <X11/Xutil.h>
#include <X11/Xlibint.h>

#include <curses.h>
#include <term.h>
// NOLINTEND(modernize-deprecated-headers)
// clang-format on
