#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <future>
#include <thread>

#include "ctrl/http/client.hpp"
#include "ctrl/http/server.hpp"

namespace weir::api {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string every_byte() {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  return bytes;
}

config::Management both_sockets() {
  return {.socket = "/tmp/weir-api-test-" + std::to_string(getpid()) + ".sock",
          .listen = wire::Endpoint{*wire::parse_ipv4("127.0.0.1"), 0},
          .token = "secret"};
}

TEST(AsText, KeepsUtf8AndEscapesTheRest) {
  EXPECT_EQ(as_text("a \u00e9\u20ac\U0001f600"), "a \u00e9\u20ac\U0001f600");
  EXPECT_EQ(as_text("\u00e9", Charset::kAscii), "\\xC3\\xA9");
  EXPECT_EQ(as_text("\n\x1b\x7f\xc2\x9b"), "\\x0A\\x1B\\x7F\\xC2\\x9B");
  EXPECT_EQ(as_text("\xc0\xaf"), "\\xC0\\xAF") << "overlong";
  EXPECT_EQ(as_text("\xed\xa0\x80"), "\\xED\\xA0\\x80") << "a surrogate";
  EXPECT_EQ(as_text("\xf4\x90\x80\x80"), "\\xF4\\x90\\x80\\x80") << "beyond Unicode";
  EXPECT_EQ(as_text("\xe2\x82"), "\\xE2\\x82") << "cut short";
  EXPECT_EQ(as_text(as_text(every_byte())), as_text(every_byte()));
}

TEST(Router, TurnsEachKindOfExceptionIntoItsStatus) {
  const auto status_for = [](const auto& error) {
    const Router router({{"GET", "/x", [&](const Arguments&) -> std::string { throw error; }}});
    const Response response = router.handle({"GET", "/x/?query"});
    EXPECT_EQ(cause_of(response), "why");
    return response.status;
  };
  EXPECT_EQ(status_for(Error(Status::kNotFound, "why")), Status::kNotFound);
  EXPECT_EQ(status_for(std::invalid_argument("why")), Status::kBadRequest);
  EXPECT_EQ(status_for(config::Error("why")), Status::kBadRequest);
  EXPECT_EQ(status_for(std::runtime_error("why")), Status::kConflict);
  EXPECT_EQ(status_for(std::out_of_range("why")), Status::kInternal);
}

TEST(Server, CarriesAnyBytesOnBothSockets) {
  const auto echo = [](const Arguments& call) { return call.path[0] + call.path[1] + call.body; };
  const Router router({{"PUT", "/v1/*/then/**", echo}});
  const Server server(Listeners(both_sockets()), router);
  const std::string& path = server.listeners().local->path();
  const std::string url = server.listeners().network->url();

  const Request request{"PUT", "/v1/" + escape(every_byte()) + "/then/a/b", every_byte()};
  for (const Client& client : {Client(path), Client(url, "secret"), Client(router)}) {
    EXPECT_EQ(client.call(request), every_byte() + "a/b" + every_byte());
  }
  EXPECT_THAT([&] { Client(url, "secre").call(request); },
              ThrowsMessage<Error>(HasSubstr("token is wrong")));
}

TEST(Server, AnswersManyClientsAndMakesOneChangeAtATime) {
  int changes = 0;
  const Router router({{"POST", "/change", [&](const Arguments&) {
                          const int before = changes;
                          std::this_thread::yield();
                          changes = before + 1;
                          return std::string(1 << 20, 'x');
                        }}});
  const Server server(Listeners(both_sockets()), router);
  const Client client(server.listeners().local->path());
  std::vector<std::future<size_t>> sizes;
  for (int count = 0; count < 32; ++count) {
    sizes.push_back(std::async(std::launch::async, [&] {
      return client.call({"POST", "/change"}).size();
    }));
  }
  for (auto& size : sizes) EXPECT_EQ(size.get(), 1U << 20);
  EXPECT_EQ(changes, 32);
}

TEST(Server, ASlowHandlerHoldsUpNobodyAndIsAnsweredAtTheEnd) {
  std::promise<void> entered;
  std::promise<void> released;
  const Router router({{"GET", "/quick", [](const Arguments&) { return "quick"; }},
                       {"GET", "/slow", [&](const Arguments&) {
                          entered.set_value();
                          released.get_future().wait();
                          return "slow";
                        }}});
  std::optional<Server> server(std::in_place, Listeners(both_sockets()), router);
  const Client client(server->listeners().local->path());
  auto slow = std::async(std::launch::async, [&] { return client.call({"GET", "/slow"}); });
  entered.get_future().wait();
  EXPECT_EQ(client.call({"GET", "/quick"}), "quick");
  released.set_value();
  server.reset();
  EXPECT_EQ(slow.get(), "slow");
}

TEST(Client, GivesUpOnAServerThatNeverAnswers) {
  const Listeners idle(both_sockets());
  for (const std::string& address : {idle.local->path(), idle.network->url()}) {
    const Client client(address, "", std::chrono::seconds(1));
    EXPECT_THAT(([&] {
                  client.call({"GET", "/"});
                }),
                ThrowsMessage<std::runtime_error>(HasSubstr("was silent for 1 s")));
  }
}

TEST(Client, WaitsForAnAnswerThatKeepsComing) {
  const Listeners listeners(both_sockets());
  const std::jthread server([&] {
    pollfd waiting{listeners.local->descriptor(), POLLIN, 0};
    poll(&waiting, 1, 10'000);
    const Descriptor peer(accept(waiting.fd, nullptr, nullptr));
    std::array<char, 1024> request{};
    recv(peer.get(), request.data(), request.size(), 0);
    const std::string head = std::string("HTTP/1.1 200 OK\r\nContent-Length: 25\r\n") +
                             kVersionHeader + ": " + std::to_string(kVersion) + "\r\n\r\n";
    send(peer.get(), head.data(), head.size(), MSG_NOSIGNAL);
    for (int byte = 0; byte < 25; ++byte) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      send(peer.get(), "x", 1, MSG_NOSIGNAL);
    }
  });
  const Client client(listeners.local->path(), "", std::chrono::seconds(2));
  EXPECT_EQ(client.call({"GET", "/"}), std::string(25, 'x'));
}

TEST(UnixListener, LeavesASuccessorsSocketAlone) {
  const std::string path = *both_sockets().socket;
  std::optional<UnixListener> first(path);
  EXPECT_THAT([&] { UnixListener{path}; },
              ThrowsMessage<std::runtime_error>(HasSubstr("already serves")));
  std::filesystem::remove(path);
  const UnixListener second(path);
  first.reset();
  EXPECT_FALSE(try_connect(path));
}

}  // namespace
}  // namespace weir::api
