fn main() {
    // `include_dir!` notices a changed file by itself, but not a new one.
    println!("cargo::rerun-if-changed=lessons");
    println!("cargo::rerun-if-changed=exercises");
    println!("cargo::rustc-check-cfg=cfg(answer)");
}
