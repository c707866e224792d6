fn main() -> std::process::ExitCode {
    espalier_trainer::main()
}
