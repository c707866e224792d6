fn main() -> std::process::ExitCode {
    espalier_pipeline::pipeline_main()
}
