fn main() {
    // `include_dir!` notices a changed lesson by itself, but not a new one.
    println!("cargo::rerun-if-changed=lessons");
}
