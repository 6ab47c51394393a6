//! Tests of `kernspec test --watch`.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use crate::{EACH, KERNSPEC, Project, SCALE_SPEC, Snapshot, snapshot};

struct Watcher(Child, Receiver<String>);

impl Watcher {
    fn start(project: &Project) -> Watcher {
        let ((reader, writer), (sender, lines)) = (std::io::pipe().unwrap(), channel());
        let mut command = project.command(KERNSPEC.as_ref(), "test --watch --depth quick");
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        thread::spawn(move || BufReader::new(reader).lines().try_for_each(|line| sender.send(line.unwrap())));
        Watcher(child, lines)
    }

    #[track_caller]
    fn next_round(&self, change: &str, snapshot: &Snapshot) {
        let mut text = String::new();
        while !text.contains("watching for changes") {
            text += &(self.1.recv_timeout(Duration::from_secs(120)).expect(&text) + "\n");
        }
        snapshot.add(change, &text);
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_save_reruns_what_it_affects_and_nothing_else() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    // Saves by renaming, so that the watcher never sees a half-written file.
    let save = |path: &str, text: &str| {
        project.write("saving", text);
        fs::rename(project.folder.join("saving"), project.folder.join(path)).unwrap();
    };
    let other = SCALE_SPEC.replace("kernel.c", "other.c");
    save("specs/other.toml", &other);
    save(
        "specs/other.c",
        &format!("#include \"k.h\"\nvoid f(float *x, float *y, int n) {{ {EACH} y[i] = K * x[i]; }}"),
    );
    save("specs/k.h", "#define K 2.5f\n");
    let watcher = Watcher::start(&project);
    watcher.next_round("the start", &snapshot);

    save("specs/k.h", "#define K 2.75f\n");
    watcher.next_round("k.h becomes wrong", &snapshot);
    save("specs/op.toml", &SCALE_SPEC.replace("shape", "shpe"));
    watcher.next_round("op.toml gets a typo", &snapshot);
    save("specs/op.toml", SCALE_SPEC);
    watcher.next_round("op.toml is fixed", &snapshot);
    save("specs/k.h", "#define K 2.5f\n");
    watcher.next_round("k.h is fixed", &snapshot);
    save("specs/third.toml", &other);
    watcher.next_round("third.toml is added", &snapshot);
}

#[test]
fn a_wrong_path_is_not_watched() {
    Project::new(&[]).kernspec("test --watch nowhere").exits(2).record(&snapshot!());
}
