#include "launcher/replica_guard.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"

namespace cogway::launcher {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kGuardedArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kGuardedArchitecture = AUDIT_ARCH_AARCH64;
#endif

constexpr const char* kGuardRequirements =
    "A replica's ports are protected with seccomp and TCP MD5 signatures, which need Linux 5.6 and a "
    "kernel.yama.ptrace_scope below 2. To serve with open ports, deploy with --env COGWAY_REPLICA_GUARD=off";

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;

  int get_port() const { return ntohs(any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port); }
  bool is_ip() const { return any.sa_family == AF_INET || any.sa_family == AF_INET6; }
};

void print_guard_message(std::string_view message) {
  std::ignore = write_all(STDERR_FILENO, std::format("cogway: {}\n", message));
}

// The path goes through the descriptor, since sun_path is shorter than a state directory's path can be.
sockaddr_un get_guard_address(const Fd& directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::format("/proc/self/fd/{}/socket", directory.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

struct DescriptorMessage {
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{
      .msg_iov = &payload, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

void send_descriptor(const Fd& channel, const Fd& descriptor) {
  DescriptorMessage message;
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  *control = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int number = descriptor.get();
  std::memcpy(CMSG_DATA(control), &number, sizeof number);
  sendmsg(channel.get(), &message.header, MSG_NOSIGNAL);
}

Fd receive_descriptor(const Fd& channel) {
  DescriptorMessage message;
  if (TEMP_FAILURE_RETRY(recvmsg(channel.get(), &message.header, MSG_CMSG_CLOEXEC)) <= 0) return {};
  const cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  int number = -1;
  if (control != nullptr && control->cmsg_type == SCM_RIGHTS)
    std::memcpy(&number, CMSG_DATA(control), sizeof number);
  return Fd(number);
}

// Returns the descriptor that reports the calls of this process and its descendants.
Fd install_socket_filter() {
  auto instructions = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kGuardedArchitecture, 0, 8),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_listen, 5, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 4, 0),
      // Multipath TCP has no signatures. Go uses it by default, and falls back to TCP.
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_MPTCP, 0, 2),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPROTONOSUPPORT),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program{instructions.size(), instructions.data()};
  const auto install = [&](unsigned long flags) {
    return Fd(static_cast<int>(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW | flags, &program)));
  };
  // Only an unprivileged process needs no_new_privs, and Linux before 5.19 lacks the flag.
  for (const bool needs_no_new_privs : {false, true}) {
    if (needs_no_new_privs) prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (const unsigned long flags : {SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0UL}) {
      if (Fd notifications = install(flags)) return notifications;
    }
  }
  bad_environment("cannot install the replica's seccomp filter: {}. {}", strerror(errno), kGuardRequirements);
}

int get_socket_option(const Fd& socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
  return value;
}

// Copies a descriptor of the process that made the call.
Fd copy_called_socket(const seccomp_notif& call) {
  const std::string status = read_file_if_present(std::format("/proc/{}/status", call.pid)).value_or("");
  const size_t field = status.find("\nTgid:");
  const long process_id = field == std::string::npos ? call.pid : strtol(&status[field + 6], nullptr, 10);
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, process_id, 0)));
  return process ? Fd(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), call.data.args[0], 0))) : Fd();
}

SocketAddress get_local_address(const Fd& socket) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  getsockname(socket.get(), &address.any, &size);
  return address;
}

// A closed port does not answer a signed SYN, so connect() would time out instead of being refused.
bool is_listening_locally(const SocketAddress& address) {
  const Fd probe(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return bind(probe.get(), &address.any, sizeof address) != 0 && errno == EADDRINUSE;
}

class ReplicaGuard {
 public:
  ReplicaGuard(const std::string& directory, bool guards_all_ports)
      : guards_all_ports_(guards_all_ports), requests_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const Fd opened = open_file(directory, O_PATH);
    const sockaddr_un address = get_guard_address(opened);
    unlink(address.sun_path);
    // A container's user may not be the server's. The directories above keep other users out.
    if (bind(requests_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        chmod(address.sun_path, 0666) != 0 || listen(requests_.get(), SOMAXCONN) != 0)
      system_failure("create a socket in", directory);
    const auto port = static_cast<uint16_t>(parse_integer(caller_variable("COGWAY_PORT")).value_or(0));
    service_address_.v4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  }

  int run(const Strings& command) {
    // Reading a descendant's descriptors requires that it stays a descendant.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const sigset_t signal_mask = signal_set({SIGCHLD, SIGTERM});
    sigprocmask(SIG_BLOCK, &signal_mask, nullptr);
    const Fd signals(signalfd(-1, &signal_mask, SFD_CLOEXEC));
    const pid_t child = start_command(command);
    const auto start_time = std::chrono::steady_clock::now();
    std::array<pollfd, 3> sources{
        {{notifications_.get(), POLLIN, 0}, {requests_.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    std::optional<int> exit_status;
    for (bool is_terminating = false;;) {
      if (poll(sources.data(), sources.size(), -1) < 0) continue;
      if ((sources[0].revents & POLLIN) != 0) {
        handle_call();
      } else if (sources[0].revents != 0) {
        sources[0].fd = -1;
      }
      if (sources[1].revents != 0) handle_request();
      signalfd_siginfo signal{};
      if (sources[2].revents == 0 || read(signals.get(), &signal, sizeof signal) <= 0) continue;
      // The launcher signals every process itself, and each may use the network during its grace period.
      is_terminating = is_terminating || signal.ssi_signo == SIGTERM;
      // It may have listed the processes before the command was forked.
      if (signal.ssi_signo == SIGTERM && !exit_status &&
          std::chrono::steady_clock::now() - start_time < std::chrono::seconds(1))
        kill(child, SIGTERM);
      int status = 0;
      pid_t exited = 0;
      while ((exited = waitpid(-1, &status, WNOHANG)) > 0) {
        if (exited == child) exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      }
      if (exit_status && (exited < 0 || !is_terminating)) return *exit_status;
    }
  }

 private:
  pid_t start_command(const Strings& command) {
    const auto program = find_program(command.at(0));
    if (!program) bad_environment("cannot start {}: no such program", excerpt(command[0]));
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      system_failure("create", "a socket pair");
    const Fd receiver(ends[0]);
    Fd sender(ends[1]);
    const pid_t child = spawn({.program = *program,
                               .argv = command,
                               .environment = caller_environment(),
                               .output = STDOUT_FILENO,
                               .errors = STDERR_FILENO,
                               .before_exec = [&] {
                                 if (is_enabled_) send_descriptor(sender, install_socket_filter());
                               }});
    sender.close();
    notifications_ = receive_descriptor(receiver);
    return child;
  }

  // Sets the key for every peer address.
  bool set_signature_key(const Fd& socket) const {
    const auto set_for = [&](const SocketAddress& peer) {
      tcp_md5sig signature{.tcpm_flags = TCP_MD5SIG_FLAG_PREFIX,
                           .tcpm_keylen = static_cast<uint16_t>(key_.size())};
      std::memcpy(&signature.tcpm_addr, &peer, sizeof peer);
      std::ranges::copy(key_, signature.tcpm_key);
      return setsockopt(socket.get(), IPPROTO_TCP, TCP_MD5SIG_EXT, &signature, sizeof signature) == 0;
    };
    SocketAddress peer{};
    peer.any.sa_family = static_cast<sa_family_t>(get_socket_option(socket, SO_DOMAIN));
    if (!set_for(peer)) return false;
    return peer.any.sa_family == AF_INET ||
           (inet_pton(AF_INET6, "::ffff:0.0.0.0", &peer.v6.sin6_addr) == 1 && set_for(peer));
  }

  void handle_call() {
    seccomp_notif call{};
    if (ioctl(notifications_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
    seccomp_notif_resp response{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (call.data.nr == SYS_connect) {
      sign_own_connection(call);
    } else if (!guard_listener(call)) {
      print_guard_message(
          std::format("cannot protect a listening socket: {}. {}", strerror(errno), kGuardRequirements));
      response = {.id = call.id, .error = -EACCES};
    }
    ioctl(notifications_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
  }

  // Returns whether the call may proceed.
  bool guard_listener(const seccomp_notif& call) {
    const Fd listener = copy_called_socket(call);
    if (!listener) return errno == EBADF;
    if (get_socket_option(listener, SO_PROTOCOL) != IPPROTO_TCP || !get_local_address(listener).is_ip())
      return true;
    const bool is_service = get_local_address(listener).get_port() == service_address_.get_port();
    if (!is_service && !guards_all_ports_) return true;
    if (!set_signature_key(listener)) return false;
    // An unbound socket gets its port here. If this fails, the call itself reports why.
    if (listen(listener.get(), static_cast<int>(call.data.args[1])) != 0) return true;
    const SocketAddress address = get_local_address(listener);
    guarded_ports_.insert(address.get_port());
    if (!is_service) return true;
    service_address_ = address;
    if (address.any.sa_family == AF_INET && address.v4.sin_addr.s_addr == INADDR_ANY)
      service_address_.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    // The loopback interface may have no IPv6 address, and a dual-stack socket needs none.
    int is_v6_only = 0;
    socklen_t size = sizeof is_v6_only;
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr) &&
        getsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &is_v6_only, &size) == 0)
      inet_pton(AF_INET6, is_v6_only != 0 ? "::1" : "::ffff:127.0.0.1", &service_address_.v6.sin6_addr);
    return true;
  }

  void sign_own_connection(const seccomp_notif& call) const {
    SocketAddress peer{};
    const iovec local{&peer, std::min<size_t>(sizeof peer, call.data.args[2])};
    const iovec remote{std::bit_cast<void*>(call.data.args[1]), local.iov_len};
    if (process_vm_readv(static_cast<pid_t>(call.pid), &local, 1, &remote, 1, 0) < 0 || !peer.is_ip() ||
        !guarded_ports_.contains(peer.get_port()) || !is_listening_locally(peer))
      return;
    if (const Fd client = copy_called_socket(call);
        client && get_socket_option(client, SO_PROTOCOL) == IPPROTO_TCP)
      set_signature_key(client);
  }

  void handle_request() {
    const Fd requester(accept4(requests_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const Fd client(socket(service_address_.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const bool is_guarded = guarded_ports_.contains(service_address_.get_port());
    if (is_guarded && (!is_listening_locally(service_address_) || !set_signature_key(client))) return;
    if (connect(client.get(), &service_address_.any, sizeof service_address_) != 0 && errno != EINPROGRESS)
      return;
    pollfd state{client.get(), POLLOUT, 0};
    if (!is_guarded && is_enabled_ && poll(&state, 1, 0) > 0 && state.revents == POLLOUT &&
        !std::exchange(has_warned_, true))
      print_guard_message(
          std::format("port {} was opened by a process outside the replica, such as a container engine, so "
                      "it is reachable "
                      "without the server's token",
                      service_address_.get_port()));
    send_descriptor(requester, client);
  }

  const std::string key_ = random_hex(32);
  const bool is_enabled_ = caller_variable("COGWAY_REPLICA_GUARD") != "off";
  bool guards_all_ports_;
  bool has_warned_ = false;
  Fd requests_;
  Fd notifications_;
  SocketAddress service_address_{};
  std::set<int> guarded_ports_;
};

}  // namespace

int run_replica_guard(const Strings& arguments) {
  ReplicaGuard guard(arguments.at(0), arguments.at(1) == kAllPorts);
  return guard.run({arguments.begin() + 2, arguments.end()});
}

Fd request_replica_connection(const std::string& guard_directory) {
  const Fd directory = try_open(guard_directory, O_PATH);
  const sockaddr_un address = get_guard_address(directory);
  const Fd channel(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval timeout{.tv_sec = 10};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(channel.get(), SOL_SOCKET, option, &timeout, sizeof timeout);
  if (connect(channel.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return receive_descriptor(channel);
}

}  // namespace cogway::launcher
