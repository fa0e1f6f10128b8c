//! A test fixture that uses WASI, as the runtimes of Python, JavaScript and Go do.

use serde_json::{Value, json};
use wasip2::cli::{environment, stderr, stdout};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::{tcp_create_socket, udp_create_socket};

#[weir::plugin]
mod system {
    /// What the sandbox lets it see.
    #[map_values]
    fn look_around() -> Value {
        json!({
            "variables": environment::get_environment(),
            "arguments": environment::get_arguments(),
            "directories": wasip2::filesystem::preopens::get_directories().len(),
            "tcp": tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).is_ok(),
            "udp": udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).is_ok(),
        })
    }

    #[map_values]
    fn clock_and_dice() -> (u64, u64) {
        (wall_clock::now().seconds, wasip2::random::random::get_random_u64())
    }

    /// Returns how long it slept.
    #[map_values]
    fn sleep(milliseconds: u64) -> u64 {
        let start = monotonic_clock::now();
        monotonic_clock::subscribe_instant(start + milliseconds * 1_000_000).block();
        (monotonic_clock::now() - start) / 1_000_000
    }

    #[map_values]
    fn print(lines: u32) -> weir::Result<u32> {
        let stdout = stdout::get_stdout();
        for line in 0..lines {
            stdout.blocking_write_and_flush(format!("line {line}\n").as_bytes())?;
        }
        Ok(lines)
    }

    /// Stops without the SDK's help.
    #[map_values]
    fn abort(last_words: &str) -> weir::Result {
        stderr::get_stderr().blocking_write_and_flush(last_words.as_bytes())?;
        std::process::abort()
    }
}
