//! A caching read proxy for the Kubernetes API.

fn main() -> std::process::ExitCode {
    informerd_cli::main()
}
