//! Fetches a missing server from conda-forge, once, into a cache that later labs share.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{
    Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

use crate::programs::{self, Software};

const TICK: Duration = Duration::from_millis(100);

/// Returns the path of the server program.
pub async fn fetch(software: &Software) -> Result<PathBuf> {
    let Software { title, package, .. } = software;
    let cache = cache_folder()?;
    // Packages have their path written into them, so they cannot be installed aside and moved.
    let prefix = cache.join(package);
    let complete = prefix.join("locklab-complete");
    if !complete.exists() {
        let _turn = wait_for_turn(&cache).await.with_context(|| {
            format!("cannot write to {}: set LOCKLAB_CACHE_DIR to another folder", cache.display())
        })?;
        if !complete.exists() {
            eprintln!(
                "Fetching {title} from conda-forge into {}. This happens once.",
                prefix.display()
            );
            install(software, &prefix).await.with_context(|| {
                format!(
                    "cannot fetch {title} from conda-forge: check the network, or install {package}"
                )
            })?;
            File::create(&complete)?;
        }
    }
    software.find_in(&[prefix.join("bin")]).with_context(|| {
        format!(
            "the {title} in {} does not run. Remove that folder to fetch it again; \
             under root, the user nobody must be able to reach it",
            prefix.display()
        )
    })
}

fn cache_folder() -> Result<PathBuf> {
    Ok(match std::env::var_os("LOCKLAB_CACHE_DIR") {
        Some(folder) => std::path::absolute(folder)?,
        // The user who runs root's servers cannot enter root's home.
        None if programs::unprivileged_user().is_some() => PathBuf::from("/var/cache/locklab"),
        None => dirs::cache_dir().context("no home folder: set LOCKLAB_CACHE_DIR")?.join("locklab"),
    })
}

/// One fetch at a time, over all labs. The turn ends when the file is dropped.
async fn wait_for_turn(cache: &Path) -> Result<File> {
    if !cache.exists() {
        fs::create_dir_all(cache)?;
        fs::set_permissions(cache, Permissions::from_mode(0o755))?;
    }
    let lock = File::create(cache.join("fetch.lock"))?;
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(TICK).await,
            result => return Ok(result.map(|()| lock)?),
        }
    }
}

async fn install(software: &Software, prefix: &Path) -> Result<()> {
    // An interrupted fetch leaves a part of the folder.
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let downloads = prefix.join("downloads");
    let progress = ProgressBar::new_spinner().with_message("choosing packages");
    progress.enable_steady_tick(TICK);
    let packages = solve(software.package, &downloads).await?;

    let bytes = packages.iter().filter_map(|it| it.package_record.size).sum();
    progress.set_message(HumanBytes(bytes).to_string());
    progress.set_length(packages.len() as u64);
    progress.set_style(ProgressStyle::with_template(
        "{bar:30} {pos}/{len} packages, {msg} in all, {elapsed}",
    )?);
    let installer =
        Installer::new().with_package_cache(PackageCache::new(downloads.join("packages")));
    let mut installing = Box::pin(installer.install(prefix, packages));
    loop {
        if let Ok(result) = tokio::time::timeout(TICK, &mut installing).await {
            result?;
            break;
        }
        // Each installed package leaves one record.
        let records = fs::read_dir(prefix.join("conda-meta")).into_iter().flatten().flatten();
        let installed = records.filter(|it| it.path().extension().is_some_and(|it| it == "json"));
        progress.set_position(installed.count() as u64);
    }
    fs::remove_dir_all(downloads)?;
    open_to_all(prefix)
}

async fn solve(package: &str, downloads: &Path) -> Result<Vec<RepoDataRecord>> {
    let config = ChannelConfig::default_with_root_dir(downloads.to_owned());
    let channel = Channel::from_str("conda-forge", &config)?;
    let spec = MatchSpec::from_str(package, ParseStrictness::Strict)?;
    let platform = Subdir::current().context("conda-forge has no packages for this system")?;
    let available = Gateway::builder()
        .with_cache_dir(downloads.join("index"))
        .finish()
        .query([channel], [platform, Subdir::NoArch], [spec.clone()])
        .recursive(true)
        .await?;
    let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
    let task = SolverTask {
        specs: vec![spec],
        virtual_packages: machine.into_generic_virtual_packages().collect(),
        ..SolverTask::from_iter(available.iter())
    };
    Ok(resolvo::Solver.solve(task)?.records)
}

/// Undoes a strict umask, which would keep root's copy from the user who runs its servers.
fn open_to_all(prefix: &Path) -> Result<()> {
    let status = std::process::Command::new("chmod").args(["-R", "a+rX"]).arg(prefix).status()?;
    anyhow::ensure!(status.success(), "chmod failed on {}", prefix.display());
    Ok(())
}
