/// Trees are many small strings, which one thread makes and another frees. The system's allocator took a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    espalier_pipeline::main()
}
