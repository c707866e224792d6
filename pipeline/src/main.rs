fn main() -> std::process::ExitCode {
    espalier_pipeline::main()
}
