//! Link options that shorten the start of every command.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux"
        && target("ENV") == "gnu"
        && !target("FEATURE").contains("crt-static")
    {
        // Relocating 50,000 pointers takes longer than a whole warm call. The price is that the
        // program's own code has a fixed address; the stack, heap and libraries are still
        // randomised.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // With the unwinder built in, there is one library less to load.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
