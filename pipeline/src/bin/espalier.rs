fn main() -> std::process::ExitCode {
    espalier_pipeline::driver_main()
}
