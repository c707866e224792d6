// Processes of one machine that exchange bytes through rank 0, over a socket that has a name but no file.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

namespace standin {

class Peers {
  const int rank, size;
  // Rank 0 has one for each other rank. The others have only rank 0's.
  std::vector<int> sockets;

  static void write_all(int socket, const void* bytes, size_t count) {
    for (ssize_t sent; count > 0; count -= sent, bytes = static_cast<const char*>(bytes) + sent) {
      sent = TEMP_FAILURE_RETRY(send(socket, bytes, count, MSG_NOSIGNAL));
      if (sent <= 0) throw std::runtime_error("stand-in: another process has ended");
    }
  }

  static void read_all(int socket, void* bytes, size_t count) {
    for (ssize_t got; count > 0; count -= got, bytes = static_cast<char*>(bytes) + got) {
      got = TEMP_FAILURE_RETRY(read(socket, bytes, count));
      if (got <= 0) throw std::runtime_error("stand-in: another process has ended");
    }
  }

 public:
  Peers(const std::string& name, int rank, int size) : rank(rank), size(size), sockets(rank == 0 ? size : 1) {
    constexpr int PATIENCE_SECONDS = 120;
    sockaddr_un place{AF_UNIX, {}};
    name.copy(place.sun_path + 1, sizeof place.sun_path - 1);
    const auto* address = reinterpret_cast<sockaddr*>(&place);
    const int own = sockets[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (rank > 0) {
      for (int waited = 0; connect(own, address, sizeof place) != 0; ++waited, usleep(1000)) {
        if (waited > 1000 * PATIENCE_SECONDS) throw std::runtime_error("stand-in: rank 0 has not come");
      }
      write_all(own, &rank, sizeof rank);
      return;
    }
    const timeval patience{PATIENCE_SECONDS, 0};
    setsockopt(own, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (bind(own, address, sizeof place) != 0 || listen(own, size) != 0) throw std::runtime_error("stand-in: cannot listen");
    for (int joined = 1, other; joined < size; ++joined) {
      const int peer = TEMP_FAILURE_RETRY(accept(own, nullptr, nullptr));
      read_all(peer, &other, sizeof other);
      sockets.at(other) = peer;
    }
  }

  // Every rank's values, end to end. Real collectives hang or corrupt memory where the counts differ, and this throws.
  template <typename T>
  std::vector<T> gather(const T* own, size_t count) const {
    std::vector<T> all(count * size);
    const size_t bytes = count * sizeof(T);
    if (rank > 0) {
      write_all(sockets[0], &bytes, sizeof bytes);
      write_all(sockets[0], own, bytes);
      read_all(sockets[0], all.data(), bytes * size);
      return all;
    }
    std::copy_n(own, count, all.begin());
    for (int other = 1; other < size; ++other) {
      size_t theirs;
      read_all(sockets[other], &theirs, sizeof theirs);
      if (theirs != bytes) throw std::runtime_error("stand-in: the processes are in different collectives");
      read_all(sockets[other], all.data() + other * count, bytes);
    }
    for (int other = 1; other < size; ++other) write_all(sockets[other], all.data(), bytes * size);
    return all;
  }

  void sum(const float* own, float* sums, size_t count) const {
    const std::vector<float> all = gather(own, count);
    std::copy_n(all.begin(), count, sums);
    for (int other = 1; other < size; ++other) {
      for (size_t i = 0; i < count; ++i) sums[i] += all[other * count + i];
    }
  }
};

}  // namespace standin
