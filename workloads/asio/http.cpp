// Answers every HTTP request alike, on one thread: http PORT. Macros choose Boost.Asio's backend.
#include <boost/asio.hpp>
#include <cstdlib>
#include <string_view>

namespace asio = boost::asio;
using asio::use_awaitable;
using asio::ip::tcp;

static asio::awaitable<void> serve(tcp::socket socket)
{
    constexpr std::string_view reply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
    socket.set_option(tcp::no_delay(true));
    // A client waits for each reply, so a read is a request. A closed socket ends it by an exception.
    for (char request[1024];;) {
        co_await socket.async_read_some(asio::buffer(request), use_awaitable);
        co_await asio::async_write(socket, asio::buffer(reply), use_awaitable);
    }
}

static asio::awaitable<void> accept_all(tcp::acceptor acceptor)
{
    for (;;) {
        auto socket = co_await acceptor.async_accept(use_awaitable);
        asio::co_spawn(acceptor.get_executor(), serve(std::move(socket)), asio::detached);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    asio::io_context context(1);
    tcp::endpoint address(asio::ip::address_v4::loopback(), std::atoi(argv[1]));
    asio::co_spawn(context, accept_all(tcp::acceptor(context, address)), asio::detached);
    context.run();
}
