// The peer of `tools/compare socket`: a UDP echo that does nothing but move trains of datagrams
// through the kernel, with GSO, GRO and batched calls; and a driven rank that loads it.
//
// Usage: udp_echo serve, or udp_echo ADDRESS SOCKET
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): it declares recvmmsg.
#include <arpa/inet.h>
#include <netinet/udp.h>

#include "tools/comparisons/ranks/driven.h"

enum {
  kPort = 4700,
  kDatagramBytes = 1472,              // The most that fits an MTU of 1500.
  kTrainBytes = 44 * kDatagramBytes,  // The most that one GSO send takes.
  kWindowBytes = 12 * kTrainBytes,    // Of each client.
  kBatch = 16,  // Trains for each call of the server. Fewer cost it more CPU time.
};

static int udp;
static char* input;
static char* output;
static size_t size;

static void set_option(int level, int name, int value) {
  require(setsockopt(udp, level, name, &value, sizeof value) == 0, "cannot set a socket's option");
}

static void open_socket(void) {
  udp = socket(AF_INET, SOCK_DGRAM, 0);
  set_option(IPPROTO_UDP, UDP_GRO, 1);
  set_option(IPPROTO_UDP, UDP_SEGMENT, kDatagramBytes);
  // With this, the kernel need not choose an IP id for each send.
  set_option(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  // Every client's whole window fits, so nothing is lost.
  set_option(SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20);
  set_option(SOL_SOCKET, SO_SNDBUFFORCE, 8 << 20);
}

static void echo(void) {
  static _Alignas(4096) char trains[kBatch][1 << 16];
  struct sockaddr_in senders[kBatch];
  struct iovec parts[kBatch];
  struct mmsghdr messages[kBatch];
  for (;;) {
    for (int i = 0; i < kBatch; ++i) {
      parts[i] = (struct iovec){trains[i], sizeof trains[i]};
      messages[i].msg_hdr = (struct msghdr){.msg_name = &senders[i],
                                            .msg_namelen = sizeof senders[i],
                                            .msg_iov = &parts[i],
                                            .msg_iovlen = 1};
    }
    const int count = recvmmsg(udp, messages, kBatch, MSG_WAITFORONE, NULL);
    require(count > 0, "cannot receive");
    for (int i = 0; i < count; ++i) parts[i].iov_len = messages[i].msg_len;
    require(sendmmsg(udp, messages, count, 0) == count, "cannot send");
  }
}

static void prepare(size_t bytes) {
  if (bytes != size) {
    size = bytes;
    free(input);
    free(output);
    input = malloc(size);
    output = malloc(size);
    require(input != NULL && output != NULL, "no memory");
  }
  memset(input, 1, size);
  memset(output, 0, size);
}

static void stream(void) {
  size_t sent = 0;
  for (size_t received = 0; received < size;) {
    while (sent < size && sent - received < kWindowBytes) {
      const size_t bytes = size - sent < kTrainBytes ? size - sent : kTrainBytes;
      require(send(udp, input + sent, bytes, 0) > 0, "cannot send");
      sent += bytes;
    }
    const ssize_t bytes = recv(udp, output + received, size - received, 0);
    require(bytes > 0, "a datagram was lost");
    received += bytes;
  }
}

static void verify(void) { require(memcmp(input, output, size) == 0, "the echo is wrong"); }

int main(int argc, char** argv) {
  require(argc >= 2, "usage: udp_echo serve, or udp_echo ADDRESS SOCKET");
  struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(kPort)};
  open_socket();
  if (argc == 2) {
    require(bind(udp, (struct sockaddr*)&server, sizeof server) == 0, "cannot bind");
    echo();
  }
  const struct timeval patience = {.tv_sec = 10};
  setsockopt(udp, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  require(inet_pton(AF_INET, argv[1], &server.sin_addr) == 1, "that is no IPv4 address");
  require(connect(udp, (struct sockaddr*)&server, sizeof server) == 0, "cannot connect");
  serve(argv[2], (struct Work){prepare, stream, verify});
  return 0;
}
