//! Reads `args` and `returns`. Structs and lists are flattened, so each value has a place within a parameter.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::{Expr, Form};

use super::ElementType;
use super::file::{File, Word, is_identifier};
use super::item::{Item, items};
use super::wire::{Loose, Members};
use crate::language::{Language, Place};

const MAX_VALUES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Args {
    pub span: Span,
    pub values: Vec<(Place, Arg)>,
}

#[derive(Clone, Debug)]
pub enum Arg {
    Tensor(Word),
    /// A number, or a list of them for a vector. With no type it takes the parameter's.
    Scalar(Option<ElementType>, Expr),
    /// Local memory, with a formula for its size in bytes.
    Local(Expr),
    Text(Word),
    /// A null pointer, the default stream, an empty optional, or a struct of zeros.
    None(Span),
}

impl Arg {
    pub fn span(&self) -> Span {
        match self {
            Arg::Tensor(Word { span, .. }) | Arg::Text(Word { span, .. }) | Arg::None(span) => *span,
            Arg::Scalar(_, formula) | Arg::Local(formula) => formula.span,
        }
    }
}

/// The names that arguments may use.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub tensors: &'a [&'a String],
    pub outputs: &'a [&'a String],
    /// Dims, params, named formulas and defines.
    pub scalars: &'a [&'a String],
}

impl Args {
    pub(super) fn read(file: &File, list: &Loose<Members>, language: Language, names: Names) -> Result<Args> {
        let mut args = Args { span: file.span(list), values: Vec::new() };
        for (parameter, item) in items(list).iter().enumerate() {
            args.add(file, item, Place::of_parameter(parameter), language, names)?;
        }
        Ok(args)
    }

    fn add(
        &mut self,
        file: &File,
        item: &Loose<Members>,
        place: Place,
        language: Language,
        names: Names,
    ) -> Result<()> {
        let span = file.span(item);
        if self.values.len() == MAX_VALUES {
            return Err(span
                .error(format!("`args` may have {MAX_VALUES} values"))
                .help("leave out members that are zero"));
        }
        let members = match item.get_ref() {
            Item::Table(Members(members)) if language.has_typed_arguments => {
                let named = |(key, member)| match file.word(key) {
                    word if is_identifier(&word.text) => Ok((word.text, member)),
                    word => Err(word.span.error("this cannot name a member").help("use the name in the struct")),
                };
                members.iter().map(named).collect::<Result<_>>()?
            }
            Item::List(list) if language.has_typed_arguments => {
                Vec::from_iter(list.iter().enumerate().map(|(index, member)| (index.to_string(), member)))
            }
            _ => {
                self.values.push((place, value(file.formula(item)?, language, names)?));
                return Ok(());
            }
        };
        self.values.extend(members.is_empty().then(|| (place.clone(), Arg::None(span))));
        members.into_iter().try_for_each(|(name, member)| self.add(file, member, place.member(name), language, names))
    }

    /// Adds the outputs that a host function returns: one, or a list for a tuple, in which `None` skips an item.
    pub(super) fn add_returns(&mut self, file: &File, returns: &Loose, names: Names) -> Result<()> {
        for (index, word) in file.choices(returns, |item| file.text(item))?.into_iter().enumerate() {
            let is_list = matches!(returns.get_ref(), Item::List(_));
            let place = if is_list { Place::RESULT.member(index.to_string()) } else { Place::RESULT };
            if word.text == "None" {
                self.values.push((place, Arg::None(word.span)));
                continue;
            }
            word.clone().among("output", names.outputs.iter().copied())?;
            if self.values.iter().any(|(_, arg)| matches!(arg, Arg::Tensor(given) if given.text == word.text)) {
                let error = word.span.error(format!("`{}` is given to the function already", word.text));
                return Err(error.help("an output is either in `args` or in `returns`, and there once"));
            }
            self.values.push((place, Arg::Tensor(word)));
        }
        Ok(())
    }
}

fn value(formula: Expr, language: Language, names: Names) -> Result<Arg> {
    let (span, is_typed) = (formula.span, language.has_typed_arguments);
    let untyped = |formula: Expr| match is_typed {
        true => Ok(Arg::Scalar(None, formula)),
        false => Err(span
            .error("a scalar argument carries its type")
            .help("wrap it in a dtype, as in \"i32(n)\" or \"f32(eps)\"")),
    };
    match formula.form {
        Form::None if is_typed => Ok(Arg::None(span)),
        Form::Text(text) if is_typed => Ok(Arg::Text(Word { text, span })),
        Form::Name(ref name) if is_typed && names.scalars.contains(&name) => untyped(formula),
        Form::Name(text) => {
            let word = Word { text, span };
            let known = names.tensors.iter().chain(if is_typed { names.scalars } else { &[] });
            let found = word.clone().among(if is_typed { "name" } else { "tensor" }, known.copied());
            let scalar = format!("a scalar carries its type, as in \"i32({})\"", word.text);
            found.map(|_| Arg::Tensor(word)).map_err(|error| match is_typed {
                true => error,
                false => {
                    let help = format!("{}\n{scalar}", error.help.clone().unwrap_or_default());
                    error.help(help)
                }
            })
        }
        Form::Call { ref function, name_span, ref arguments } if arguments.len() == 1 => {
            let value = arguments[0].value.clone();
            match ElementType::parse(function, name_span) {
                _ if function == "local" => Ok(Arg::Local(value)),
                Ok(ElementType::Complex | ElementType::Fixed(Dtype::C64 | Dtype::C128)) => Err(span
                    .error("a scalar argument cannot be complex")
                    .help("pass its two parts, or an input of shape []")),
                Ok(dtype) => Ok(Arg::Scalar(Some(dtype), value)),
                Err(_) => untyped(formula),
            }
        }
        _ => untyped(formula),
    }
}
