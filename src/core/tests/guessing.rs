//! The order and the budget of guesses.

use scram_core::scram::{
    Banned, Dialect, Guess, Iterations, Kernel, Password, Search, Secret, Target, mint,
};

fn secret_of(password: &str, count: i32, kernel: Kernel) -> Secret {
    let password = Password::new(password.as_bytes(), |_| None).unwrap();
    let text = mint::verifier(
        &password,
        Iterations::new(count, count).unwrap(),
        (&[1; 16]).into(),
        kernel,
    );
    Secret::parse(text.as_bytes(), Dialect::Strsep)
}

#[test]
fn stopping_early_has_tried_the_likeliest_guesses_on_every_role() {
    let kernel = Kernel::best();
    let banned = Banned::of(["first", "second", "third", "last"].map(str::as_bytes)).unwrap();
    // The last role has the likeliest password, and the first one the least likely.
    let password = |i| {
        if i == 0 {
            "last"
        } else if i == 99 {
            "first"
        } else {
            "sound"
        }
    };
    let secrets: Vec<Secret> =
        (0..100).map(|i| secret_of(password(i), 50 + i % 3, kernel)).collect();
    let targets = || -> Vec<Target> {
        secrets.iter().map(|secret| Target::new(b"role", secret, 99).unwrap().unwrap()).collect()
    };
    let search = Search { kernel, saslprep: |_| None, banned: &banned, depth: 6, helpers: &[] };

    let mut cut = targets();
    let four_guesses = 4 * cut.iter().map(Target::work).sum::<u64>();
    search.run(&mut cut, |work, _| work < four_guesses).unwrap();
    assert_eq!((cut[0].found, cut[99].found), (None, Some(Guess::Banned)));
    assert!(cut.iter().all(|target| (3..=5).contains(&target.tried)));

    let mut whole = targets();
    search.run(&mut whole, |_, _| true).unwrap();
    assert_eq!(whole[0].found, Some(Guess::Banned));
    assert!(whole[1..99].iter().all(|target| target.tried == 6 && target.found.is_none()));
}
