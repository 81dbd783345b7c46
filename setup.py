import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

from builder import ROOT, extension, headers, kernels
from builder.jobs import run_stale

MODULE = "gpured._core"


class Build(build_ext):
    """Compiles the C sources and the kernels together, in folders that outlast one build."""

    def run(self) -> None:
        targets = kernels.targets()
        fatbins = kernels.fatbin_jobs(ROOT / "build/kernels" / "-".join(targets), targets)
        objects = extension.object_jobs(ROOT / "build" / sysconfig.get_config_var("SOABI"))
        run_stale(objects + fatbins)

        library = Path(self.get_ext_fullpath(MODULE))
        folder = library.with_name("kernels")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for job in fatbins:
            shutil.copy(job.output, folder)
        headers.install(folder / "include")
        kernels.write_records(folder, kernels.cuda_release() if targets else "none", targets)
        subprocess.run(extension.link_command((job.output for job in objects), library), check=True)


setup(ext_modules=[Extension(MODULE, sources=[])], cmdclass={"build_ext": Build})
